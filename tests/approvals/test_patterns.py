"""Rules in Claude Code's syntax. No command here is ever run."""

import json
import posixpath
import re
import shlex
import subprocess
import sys
from fnmatch import fnmatchcase
from importlib.resources import files

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from approvals.policy import verdicts
from approvals.policy.loosening import may_loosen
from approvals.policy.outside import EDITORS, READERS, effect_of
from approvals.policy.parse import parse
from approvals.policy.patterns.scripts import script_of
from approvals.policy.patterns.wildcards import matches, overlap
from approvals.policy.verdicts import Policy, Proposal
from approvals.words import Effect
from audit.errors import Invalid
from oversight.gateway.claude_code.connecting import TOKEN_FILE
from tests.support.backend import ROOT
from tests.support.shared import shared_data

HERE = {"cwd": "/home/dev/project", "home": "/home/dev"}
MAIN = {**READERS, **EDITORS, "Bash": "command", "WebFetch": "url", "Skill": "skill"}
seeded = settings(max_examples=100, derandomize=True, deadline=None, database=None)


def layer(*rules):
    listed = [dict([rule.split(" ", 1)]) if isinstance(rule, str) else rule for rule in rules]
    return parse(json.dumps({"rules": listed}), "organisation")


def policy(*rules):
    return Policy([layer(*rules)])


def verdict(rules, given, tool="Bash", context=HERE, effect=None):
    args = {MAIN[tool]: given} if isinstance(given, str) else given
    call = Proposal(tool, effect or effect_of(tool, args), ["claude_code"], args, {}, None, context)
    return rules.judge(call).verdict


def misjudged(rules, expected, commands, tool="Bash"):
    return {c: got for c in commands if (got := verdict(rules, c, tool)) != expected}


GIT = policy("allow Bash(git status)", "allow Bash(git fetch)", "deny Bash(git clean *)")
OPEN = policy("allow Bash", "deny Bash(git clean *)")
HOLDING = [
    *("git clean", "git status && git clean -fd", "git fetch\ngit clean -f", "git clean -f &"),
    *("git status |& git clean", "(git clean)", "{ git clean; }", "! git clean", "a $(git clean)"),
    *('a "x $(git clean)"', "a `git clean`", "a `b \\`git clean\\``", "a <(git clean)"),
    *("X=$(git clean)", "a ${x:-$(git clean)}", "a ${x:-`git clean`}", "a > $(git clean)"),
    *("cat <<E\n`git clean`\nE", "cat <<E\n $(git clean)\nE", "cat <<E && git clean\nx\nE"),
    *("if a; then git clean; fi", "for x in $(git clean); do a; done", "f() { git clean; }"),
    *("case a in a) git clean;; esac", "while git clean; do a; done", "[[ $(git clean) ]]"),
    *("A=1 git clean", "env -u B A=1 git clean", "/usr/bin/git clean", "GIT clean", "\\git clean"),
    *("timeout -s KILL 5 nice -n 5 git clean", "sudo -u root git clean", "command git clean"),
    *("time { git clean; }", "coproc git clean", "exec git clean", "watch -n 1 'git clean'"),
    *("sh -c 'git clean'", 'bash -lc "a; git clean"', "bash -o pipefail -c 'git clean'"),
    *("eval git clean", "eval 'git' \"clean\"", "trap 'git clean' EXIT", "env -S 'git clean'"),
    *("sh <<< 'git clean'", "sh <<'E'\ngit clean\nE", "flock x -c 'git clean'"),
    *("a | xargs git clean", "xargs -n1 -I% sh -c 'git clean %'", "uv run git clean"),
    *("find . -exec git clean {} \\;", "find . -exec a {} + -execdir git clean ';'"),
    *("g'i't cl\"ea\"n", "git c\\lean", "git $'\\x63lean'", "git cl\\\nean", "git \t clean"),
    *("git -C x --no-pager clean", "git >x clean", "git 2>/dev/null clean", "a 0<x; git 0<x clean"),
    *("uv run sh -c 'a; git clean'", "npx -c 'a && git clean'", "ssh h 'cd a; git clean -f b/c'"),
    *("git submodule foreach git clean", "git submodule foreach 'git clean'"),
    "docker run --rm -it -v a:b -w c -e D=1 -u e image git clean",
    *("a | b | c\ngit clean >x", "a\n\\git clean", "a\n\\\ngit clean", 'git "cl"\\ean'),
]
UNKNOWN = [
    *("$X", "git $X", "git cl${X}", 'git "$(echo clean)"', "git cl?an", "git {clean,-f}", "g*t x"),
    *("git status '", "git status &&", "a | sh", "source <(a)", "bash /dev/stdin", 'sh -c "$X"'),
    *('eval "a $X"', "echo clean | xargs git", "git -c alias.x=clean x", "echo $((x))", "((x))"),
    *("echo ${x@P}", "a\rgit status", "git status\0", "timeout --odd 1 2 a", "alias a=b"),
    *("cat <<E\nEx\n'\nE\na\n#'", "printf -v 'a[$(b)]' x", 'git $"clean"', "a > /dev/tcp/h/1"),
    *("a" * 10_001, "a;" * 201, "a " + "$(a " * 9 + ")" * 9, "nice " * 9 + "a", "cat <<E " * 21),
]


def test_any_chain_that_holds_a_denied_command_is_denied():
    assert misjudged(GIT, "deny", HOLDING) == misjudged(OPEN, "deny", HOLDING) == {}


def test_a_chain_of_allowed_commands_passes_and_one_more_does_not():
    passing = ["git status && git fetch", "git fetch 2>&1 | tail -3", "timeout 9 git 'fetch' # x"]
    passing += ["cd a; CI=1 git fetch >/dev/null", "git fetch; echo 'git clean' $?"]
    assert misjudged(GIT, "allow", passing) == {}
    more = ["git fetch; touch a", "git fetch x", "git fetch > a", "PATH=. git fetch", "./git fetch"]
    more += ["PATH=.; git fetch", "sudo git fetch", "./nice git fetch", "git fetch $(git status)"]
    more += ["find . -delete", "sort -o a b", "sort *", "git diff --output=a", "git branch -D a"]
    more += ["for PATH in .; do ls; done", "sed -n 1p -i a", "git fetch >/dev/null --all"]
    assert misjudged(GIT, "ask", more) == {}


def test_what_cannot_be_resolved_asks_even_where_all_else_is_allowed():
    assert misjudged(GIT, "ask", UNKNOWN) == misjudged(OPEN, "ask", UNKNOWN) == {}
    assert misjudged(OPEN, "allow", ['make "$X"', "ls *.py", "git log $X", "sh a.sh"]) == {}
    assert verdict(policy("allow *"), "$X", effect=Effect.READ) == "ask"
    assert verdict(OPEN, {"command": ["git"]}) == "ask"


@pytest.mark.parametrize(
    ("rule", "tool", "met", "missed"),
    [
        ("Bash(touch *)", "Bash", ["touch", "touch a b"], ["touchx", "a touch"]),
        ("Bash(touch:*)", "Bash", ["touch", "touch a"], ["touchx"]),
        ("Bash(touch*)", "Bash", ["touchx"], ["xtouch"]),
        ("Bash(git * main)", "Bash", ["git push -f main"], ["git main", "git a main b"]),
        ("Bash(a 'b c' \\;)", "Bash", ["a 'b c' \\;"], ["a b"]),
        ("Edit(//etc/*.conf)", "Write", ["/etc/a.conf", "../../../etc//./a.conf"], ["etc/a.conf"]),
        ("Edit(~/a/**)", "Edit", ["/home/dev/a/b/c", "~/a/b"], ["a/b", "/home/dev/ab"]),
        ("Edit(/src/**/*.ts)", "Edit", ["src/a.ts", "src/a/b.ts"], ["/src/a.ts", "src/../a.ts"]),
        ("Read(.env)", "Read", [".env", "a/.env"], ["../.env", "a.env"]),
        ("Read(a/[0-9]?)", "Grep", ["a/1b", "a/1b/c"], ["a/bb", "b/a/1b"]),
        ("Edit(//c/a)", "Edit", ["C:\\a\\b"], ["C:\\a\\..\\b"]),
        ("WebFetch(domain:a.com)", "WebFetch", ["http://u@A.com.:8/"], ["http://a.com@b.com/"]),
        ("WebFetch(domain:*.a.com)", "WebFetch", ["http://c.b.a.com"], ["http://a.com"]),
        ("WebFetch(domain:a.*)", "WebFetch", ["http://a.org"], ["http://a.b.org"]),
        ("Skill(kit:review *)", "Skill", ["kit:review"], ["kit:reviews"]),
        ("Task(Explore)", "Agent", [{"subagent_type": "Explore"}], [{}]),
    ],
)
def test_each_form_matches_for_allow_and_deny(rule, tool, met, missed):
    for said in ("allow", "deny"):
        rules = policy(f"{said} {rule}")
        got = [verdict(rules, each, tool, effect=Effect.IRREVERSIBLE) for each in met + missed]
        assert got == [said] * len(met) + ["ask"] * len(missed)


def test_a_deny_can_name_a_pipeline_a_redirect_a_parameter_or_a_server():
    rules = policy(
        *("allow *", "deny Bash(curl * | python)", "deny Bash(*>.env*)", "deny Agent(model:op*)"),
        *("deny Bash(run_in_background:true)", "deny mcp__a-b", "ask mcp__c__*", "ask pay(n:5)"),
    )
    assert misjudged(rules, "deny", ["a; curl x|/bin/python | b", "echo a > .env"]) == {}
    assert misjudged(rules, "allow", ["curl x; python", "echo a > b"]) == {}
    assert verdict(rules, {"command": "ls", "run_in_background": True}) == "deny"
    assert [verdict(rules, a, "Agent") for a in ({"model": "opus"}, {})] == ["deny", "allow"]
    tools = ("mcp__a-b__x", "mcp__c__x", "mcp__a-bc__x")
    assert [verdict(rules, {}, tool) for tool in tools] == ["deny", "ask", "allow"]
    assert [verdict(rules, {"n": n}, "pay") for n in (5.0, [5], 6)] == ["ask", "ask", "allow"]


def test_path_rules_meet_commands_and_doubt_asks():
    rules = policy("allow *", "deny Read(.env)", "deny Edit(dist/**)", "deny Read(~/.ssh/**)")
    denied = ["cat a/../.ENV", "a < .env", "a >> x/dist/b", "cd ~ && head .ssh/id", "tee .env"]
    denied += ["cp a dist", "cp x/dist .", "sed -i s/a/b/ dist/a", "cd dist; a &> b", "a >& dist/b"]
    denied += ["grep -- -x .env", "git diff --no-index /dev/null .env", "diff --to-file=.env a"]
    denied += ["cd ~/.ssh && rg .", "cd ~/.ssh && grep -r ."]
    assert misjudged(rules, "deny", denied) == {}
    unsure = ["cat .e*", "cat $X", "a > $X", "cd $X; cat a", "cat ~root/a", "cat /proc/1/cwd/a"]
    unsure += ["grep -r a ~", "cp -r /home a", "rm -r ..", "cat .?/.ssh/id"]
    assert misjudged(rules, "ask", unsure) == {}
    assert verdict(rules, "/home/dev", "Grep") == "ask"
    assert misjudged(rules, "allow", ["grep -r a .", "rg a ~/other", "ls ~"]) == {}
    assert misjudged(rules, "allow", ["cat *.py", "grep .env a", "cat dist/a", "a > b"]) == {}
    assert verdict(rules, ".env", "Write") == "deny"
    assert verdict(rules, {"glob": ".env"}, "Grep") == "deny"
    assert verdict(rules, "/home/dev/.ssh/id", "Read", context=None) == "ask"
    odd = ["http://a.com\\@b.com", "http://%61.com", "http://0x7f.1", "a.com"]
    assert misjudged(policy("deny WebFetch(domain:a.com)"), "ask", odd, "WebFetch") == {}


def test_an_allow_stays_with_the_project_and_needs_its_condition():
    rules = policy("allow Edit(**)", "allow Bash(a)", {"allow": "Bash(b)", "when": "false"})
    assert verdict(rules, "a > out") == "allow"
    assert misjudged(rules, "ask", ["a > ../out", "cd ..; a > out", "a; b", "cp -t /x a"]) == {}
    assert verdict(rules, "/etc/a", "Write", HERE | {"cwd": "/", "project": "/p"}) == "ask"


@pytest.mark.parametrize(
    "rule",
    [
        *("allow Agent(model:opus)", "allow mcp__*", "allow B*", "allow Bash(a * | b)"),
        *("deny Bash()", "deny Read(!a)", "deny Read(../a)", "deny WebFetch(a.com)", "deny a(b)"),
        *("deny PowerShell(rm:*)", "deny WebFetch(domain:a.com/b)", f"deny Bash({'a' * 1000})"),
    ],
    ids=lambda rule: rule[:30],
)
def test_a_pattern_that_cannot_be_honoured_is_refused(rule):
    with pytest.raises(Invalid, match="Line 1"):
        layer(rule)


def test_only_rules_that_can_match_are_tried(monkeypatch):
    rules = policy(*(f"deny Bash(tool{n}x *)" for n in range(1000)))
    tried, fit = [], verdicts.Subject.fit
    monkeypatch.setattr(verdicts.Subject, "fit", lambda s, p, d: tried.append(p) or fit(s, p, d))
    assert (verdict(rules, "ls; tool7x"), len(tried)) == ("deny", 1)
    monkeypatch.setattr(verdicts, "Subject", None)
    assert (verdict(rules, {}, "pay"), rules.rules_for("pay", [])) == ("ask", [])


def test_a_tool_of_a_flow_may_be_named_like_a_server():
    assert verdict(policy("deny mcp__a"), {}, "mcp__a") == "deny"


def test_the_grammar_is_loaded_only_for_a_command():
    code = """
import sys
from approvals.policy.parse import parse
from approvals.policy.verdicts import Effect, Policy, Proposal
policy = Policy([parse("rules: [{deny: Bash(a *)}, {deny: Read(b)}]", "organisation")])
for tool in ("pay", "Read", "Bash"):
    policy.judge(Proposal(tool, Effect.READ, ["f"], {"command": "a"}, {}))
    print("tree_sitter" in sys.modules)
"""
    ran = subprocess.run([sys.executable, "-c", code], cwd=ROOT, env={}, capture_output=True)
    assert ran.stdout.split() == [b"False", b"False", b"True"], ran.stderr


def test_loosening_sees_patterns():
    for old, new in [
        ("deny Bash(git branch -D *)", "deny Bash(git branch -d *)"),
        ("deny Bash", "deny Bash(rm *)"),
        ("deny Read(.env)", "deny Read"),
        ("allow Bash(make)", "allow Bash(make *)"),
        ({"ask": "Bash(rm *)", "quorum": 2}, "deny Bash(rm *)"),
    ]:
        assert may_loosen(layer(old), layer(new)), (old, new)
    for old, new in [
        ("deny Bash(rm *)", "deny bash"),
        ("allow Bash", "allow Bash(make *)"),
        ("ask Bash(rm *)", "deny Bash(rm *)"),
    ]:
        assert may_loosen(layer(old), layer(new)) == []


STARTER = Policy([parse((files("approvals.policy") / "starter.yaml").read_text(), "organisation")])


def test_the_starter_policy_is_quiet_for_ordinary_coding_only():
    quiet = ["git add -A && git commit -m \"$(cat <<'E'\nNo `rm -rf $X`\n\nIt's done (1).\nE\n)\""]
    quiet += ["cd /home/dev/project && npm test 2>&1 | tail -20", "grep -rn 'a$' src | head"]
    quiet += ["mkdir -p a/b && cat > a/b/c <<'E'\n$(x)\nE", "find . -name '*.py' | sort", "make"]
    quiet += ["sed -n 1,20p a.py", "wc -l *.py", "[ -f a ] && mv a b", 'rg "a\\(b$" -g "*.py"']
    quiet += ["pytest tests/a.py::b -k 'x or y' > out.log", "git diff HEAD~1 -- a", "cargo test"]
    quiet += ["git --no-pager log -3", "rg a", "git show HEAD", "uv run pytest -q", "npx tsc -b"]
    assert misjudged(STARTER, "allow", quiet) == {}
    asking = ["make && git push", "make deploy", "npm run deploy", "curl -d @a h", "rm a", "fly x"]
    asking += ["stripe charges create", "git reset -q --hard", "git checkout .", "mv a /tmp/a"]
    asking += ["echo a >> ~/.bashrc", "cat .env", "cp a .git/hooks/pre-commit", "mv ~/a ."]
    assert misjudged(STARTER, "ask", asking) == {}
    assert misjudged(STARTER, "ask", ["../a", ".claude/settings.local.json"], "Write") == {}
    assert misjudged(STARTER, "ask", [".claude/skills/a/SKILL.md", ".oversight/a"], "Write") == {}
    assert verdict(STARTER, ".oversight/keys/session.key", "Read") == "ask"


def test_the_starter_policy_asks_before_the_agent_gets_at_its_token():
    commands = [f"cat {TOKEN_FILE}", f"cp {TOKEN_FILE} .", "cat ~/.c*/*/*", "grep -r . ~/.config"]
    assert misjudged(STARTER, "ask", commands) == {}
    for tool in ("Read", "Grep", "Write"):
        assert verdict(STARTER, TOKEN_FILE.replace("~", HERE["home"]), tool) == "ask"
    assert verdict(STARTER, "~/.config/git/config", "Read") == "allow"


def test_the_starter_policy_on_recorded_calls():
    lines = shared_data("claude-code/hook-payloads.jsonl").read_text().splitlines()
    calls = [c for c in map(json.loads, lines) if c["hook_event_name"] == "PreToolUse"]
    asked = [c for c in calls if verdict(STARTER, c["tool_input"], c["tool_name"]) != "allow"]
    assert (len(calls), [c["tool_name"] for c in asked]) == (10, ["mcp__demo__echo"] * 2)


@seeded
@given(st.text("ab*", max_size=6), st.text("ab*", max_size=6), st.text("ab", max_size=8))
def test_wildcards_agree_with_the_standard_library(one, other, text):
    assert matches(one.split("*"), text) == fnmatchcase(text, one)
    if fnmatchcase(text, one) and fnmatchcase(text, other):
        assert overlap(one.split("*"), other.split("*"))


def test_many_stars_do_not_backtrack():
    rules = policy(f"deny Bash({'*a' * 200}*b*)", f"deny Read(//{'**/a*a*a*/' * 40}b)")
    assert verdict(rules, f"cat /{'aaaaaaaa/' * 90}c *.py") == "ask"


def spelt(word):
    styles = st.sampled_from(["{}", "'{}'", '"{}"', "\\{}", "{}''", "$'{}'"])
    return st.tuples(*(styles.map(lambda s, c=c: s.format(c)) for c in word)).map("".join)


JOINS = st.sampled_from([" && ", "||", "; ", " | ", " |& ", " & ", "\n"])
ALLOWED = st.lists(st.tuples(st.sampled_from(["git status", "git fetch"]), JOINS).map("".join))
AROUND = st.sampled_from(
    [
        *(lambda c, f=f: f.format(c) for f in ("( {} )", 'a "$( {} )"', "if a; then {}; fi")),
        *(
            lambda c, f=f: f.format(shlex.quote(c))
            for f in ("sh -c {}", "eval {}", "sudo xargs bash -c {}", "find -exec sh -c {} \\;")
        ),
    ]
)


@seeded
@given(ALLOWED, spelt("git"), spelt("clean"), st.lists(AROUND, max_size=2))
def test_no_chain_quoting_or_nesting_hides_a_denied_command(before, git, clean, around):
    command = f"{''.join(before)}{git} {clean} -f 2>/dev/null"
    for wrap in around:
        command = wrap(command)
    assert verdict(OPEN, command) == "deny"
    assert verdict(GIT, f"{''.join(before)}git fetch") == "allow"


COMMANDS = ["git status", "git fetch", "git clean", "make", "rm a", "cat .env", "a > b", "ls ~"]
PATTERNS = ["Bash(git *)", "Bash(make)", "Bash(r* a)", "Bash(*>b)", "Read(.env)", "Edit(/b)"]
STRICTEST_FIRST = ["deny", "ask", "allow"]


@seeded
@given(
    st.lists(st.tuples(st.sampled_from(STRICTEST_FIRST), st.sampled_from(PATTERNS)).map(" ".join)),
    st.lists(st.sampled_from(COMMANDS), min_size=1, max_size=4),
    JOINS,
)
def test_a_chain_gets_the_strictest_verdict_of_its_parts(rules, commands, join):
    rules = policy(*rules)
    strictest = min((verdict(rules, each) for each in commands), key=STRICTEST_FIRST.index)
    assert verdict(rules, join.join(commands)) == strictest


def test_skipping_rules_that_cannot_match_changes_no_verdict(monkeypatch):
    rules = policy("allow *", *(f"deny {each}" for each in [*PATTERNS[1:], "Read(~/.ssh)"]))
    commands = [*COMMANDS, *HOLDING, *UNKNOWN, "MAKE", "cat .E'N'V", "cat .e?v", "grep -r a ~"]
    skipping = [verdict(rules, each) for each in commands]
    monkeypatch.setattr(verdicts.Subject, "haystack", lambda self: None)
    assert [verdict(rules, each) for each in commands] == skipping
    assert {*skipping} == {*STRICTEST_FIRST}


NOISE = st.sampled_from([*"'\"`\\$(){}<>|&;#*= \n\té", "<<E", "\nE\n", "$(", "git fetch", "zap "])


@settings(seeded, max_examples=300)
@given(st.lists(NOISE, max_size=12).map("".join))
def test_any_text_gets_a_verdict_and_none_is_allowed_unread(text):
    if verdict(GIT, text) == "allow":
        assert script_of(text).resolved
        assert "zap" not in text or re.search("[#'\"<]|>.*zap", text, re.DOTALL)


@seeded
@given(st.lists(st.sampled_from(["a", "keys", "..", ".", "", "project"]), max_size=8))
def test_a_path_is_judged_by_where_it_leads(names):
    text = "/".join([HERE["cwd"], *names])
    path = f"{posixpath.normpath(text)}/"
    inside = "allow" if path.startswith("/home/dev/project/") else "ask"
    expected = "deny" if path.startswith("/home/dev/project/keys/") else inside
    assert verdict(policy("deny Edit(/keys)"), text, "Write") == expected
