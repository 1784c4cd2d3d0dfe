"""Claude Code's settings as policy. No command here is ever run."""

import json
from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

from approvals import control
from approvals.policy import versions
from approvals.policy.importing import MAX_RULES, merged
from approvals.policy.parse import parse
from approvals.policy.verdicts import Policy
from audit import log
from audit.errors import Invalid
from oversight import Effect, tool
from tests import test_docs
from tests.approvals.test_patterns import misjudged, seeded
from tests.support.driving import publish
from tests.support.shared import shared_data

ORG = "organisation"
OURS = "# Ours.\nrules:\n  - deny: Bash(sudo *)  # Since March.\n"


def imported(permissions, current=versions.EMPTY, name="settings.json", layer=ORG):
    return merged(json.dumps({"permissions": permissions}), name, current, layer)


def listed(text):
    return [f"{rule.verdict} {rule.tool}" for rule in parse(text, ORG).rules]


def public_blocks():
    return [*map(json.loads, shared_data("claude-code/permissions.jsonl").read_text().splitlines())]


@pytest.fixture
def command(db, tmp_path):
    def run(action, content, *more, name="settings.json"):
        saved = content if isinstance(content, str) else json.dumps({"permissions": content})
        (tmp_path / name).write_bytes(saved.encode())
        said = StringIO()
        call_command("policy", action, str(tmp_path / name), *more, stdout=said, stderr=said)
        return said.getvalue()

    return run


def test_every_public_block_imports_with_all_that_it_denies_and_asks():
    blocks, left_out = public_blocks(), []
    for block in blocks:
        result = imported(block)
        given = [f"{key} {rule}" for key in ("deny", "ask", "allow") for rule in block.get(key, [])]
        missing = sorted({*given} - {*listed(result.text)})
        assert all(any(n.startswith(f"{rule}: left out") for n in result.notes) for rule in missing)
        assert {*listed(result.text)} <= {*given}
        assert imported(block, result.text).text == result.text
        left_out += missing
    assert len(blocks) == 13
    # These are no rules in Claude Code either.
    tools = ("Bash", "Edit", "MultiEdit", "NotebookEdit", "Write")
    assert left_out == [f"allow {name}:*" for name in tools]


def test_every_public_shell_rule_that_denies_or_asks_meets_its_own_command():
    tried = 0
    for block in public_blocks():
        text = imported(block | {"allow": ["Bash"]}).text
        for verdict in ("deny", "ask"):
            shell = [rule[5:-1] for rule in block.get(verdict, []) if rule.startswith("Bash(")]
            commands = [each.replace(":*", " x").replace("*", "x") for each in shell]
            commands += [f"ls && {each}" for each in commands]
            assert misjudged(Policy([parse(text, ORG)]), verdict, commands) == {}
            tried += len(shell)
    assert tried == 83


def test_loading_again_replaces_only_what_that_file_gave(command):
    publish(OURS)
    command("load", {"deny": ["Bash(a)", "Bash(b)", "Bash(sudo *)"], "ask": ["Bash(c)"]})
    command("load", {"deny": ["Bash(b)"]}, name="other.json")
    publish(versions.in_force(ORG).replace("Bash(c)\n", "Bash(c)\n    quorum: 2  # Added.\n"))

    said = command("load", {"ask": ["Bash(c)", "Bash(a)"], "allow": ["Bash(d)"]})

    text = versions.in_force(ORG)
    assert listed(text) == [
        *("deny Bash(sudo *)", "ask Bash(c)", "deny Bash(b)", "ask Bash(a)", "allow Bash(d)")
    ]
    assert text.startswith(OURS)
    assert "quorum: 2  # Added." in text
    assert all(f"deny Bash({each}): removed" in said for each in ("a", "b", "sudo *"))
    assert "version 5 with 5 rules, 3 from settings.json" in said
    assert log.read("policy")[-1].entry["actor"] == "operator"


@pytest.mark.parametrize(
    ("verdict", "rule", "becomes", "cause"),
    [
        ("deny", "Bash(rm *", ["ask Bash"], "Every call to Bash asks"),
        ("deny", "PowerShell(rm *)", ["ask PowerShell"], "Every call to PowerShell asks"),
        ("ask", "Read(../keys)", ["ask Read"], "cannot have `..`"),
        ("deny", "WebFetch(a.com)", ["ask WebFetch"], "domain:example.com"),
        ("deny", "Read(!.env.example)", [], "stricter"),
        ("deny", "Write(dist/**)", ["deny Write(dist/**)"], "Claude Code ignores this"),
        ("deny", "Edit(/dist)", ["deny Edit(/dist)"], "the project's folder"),
        ("deny", "Bsah", ["deny Bsah"], "no known tool"),
        ("allow", "Bash(a * && b)", [], "left out"),
        ("allow", "*", [], "left out"),
        ("allow", "Write", [], "the tool write of your flows"),
    ],
)
def test_a_rule_that_is_not_honoured_as_written_is_named(verdict, rule, becomes, cause):
    @tool(effect=Effect.IRREVERSIBLE)
    def write() -> None: ...

    result = imported({verdict: [rule]})
    assert listed(result.text) == becomes
    [note] = result.notes
    assert note.startswith(f"{verdict} {rule}: ")
    assert cause in note


@pytest.mark.parametrize("code", ["00A0", "200B", "0000", "D800"])
def test_an_invisible_character_does_not_silence_a_deny(code):
    result = imported({"deny": [f"Bash(git{chr(int(code, 16))}push *)"]})
    assert listed(result.text) == ["ask Bash"]
    assert f"invisible character U+{code}" in result.notes[0]


PIECES = ["Bash", "Read", "mcp__a", "(", ")", "*", ":", " ", "#", "'", '"', "\n", ", ", "\x85", "a"]
RULES = st.lists(st.sampled_from(PIECES), max_size=4).map("".join)
RULES = st.lists(RULES | RULES.map("Bash({})".format), max_size=4)
LAYOUTS = [versions.EMPTY, OURS, '{"rules": []}\n', "rules: [{ask: a}]\nmax_steps: 5\n"]


@seeded
@given(RULES, RULES, st.sampled_from(LAYOUTS))
def test_a_deny_is_kept_or_named_and_other_rules_stay(earlier, denied, current):
    try:
        before = imported({"ask": earlier}, current).text
        result = imported({"deny": denied}, before)
    except Invalid as error:
        assert "Nothing was imported" in str(error)
        return
    kept = listed(result.text)
    for rule in map(str.strip, denied):
        said = f"deny {rule if rule.isprintable() else ascii(rule)}: "
        assert f"deny {rule}" in kept or any(note.startswith(said) for note in result.notes)
    assert listed(imported({}, result.text).text) == listed(current)


@pytest.mark.once
def test_a_file_as_people_save_it_loads_or_changes_nothing(command):
    for content, cause in [
        ('{"permissions": {\n"deny": ["Bash",]}}', "Line 2: this is not JSON"),
        ('{"permissions": {"deny": ["Bash"], "deny": []}}', "given twice"),
        ('{"permissions": {}, "deny": ["Bash"]}', "belongs inside"),
        ('{"deny": ["Bash"]}', "in the object `permissions`"),
        ("[" * 100_000, "nested too deeply"),
        ({"Deny": ["Bash"]}, "Unknown list `Deny`"),
        ({"deny": "Bash"}, "must be a list"),
        ({"deny": [5]}, "must be a list"),
        ({"deny": ["Bash"] * (MAX_RULES + 1)}, "at most 5,000"),
        ({"deny": ["rm -rf *"]}, "deny rm -rf \\*: .* Nothing was imported"),
    ]:
        with pytest.raises(CommandError, match=cause):
            command("load", content)
    with pytest.raises(CommandError, match="1 warning"):
        command("check", {"deny": ["Bash(rm *"]}, "--strict")
    assert control.current().policy.version == 0

    settings = {"model": "x", "permissions": {"deny": [" Read(./Büro) "], "defaultMode": "plan"}}
    saved = "\ufeff" + json.dumps(settings, indent=2, ensure_ascii=False).replace("\n", "\r\n")
    assert "defaultMode: not imported" in command("load", saved, name="SETTINGS.JSON")
    assert listed(versions.in_force(ORG)) == ["deny Read(./Büro)"]


@pytest.mark.once
def test_the_manuals_cases_pass(command, tmp_path):
    rules, cases = test_docs.blocks("docs/rule-patterns.md", "yaml")
    (tmp_path / "cases.yaml").write_text(cases)
    said = command("test", rules, str(tmp_path / "cases.yaml"), name="policy.yaml")
    assert said == "2 of 2 cases passed.\n"


@pytest.mark.once
def test_the_editor_warns_of_shell_patterns_and_keeps_a_rules_source(cast, site, page):
    publish(imported({"ask": ["Read(.env)"]}).text)
    main, warning = page.locator("main"), page.get_by_text("Patterns on shell text are fragile")
    cast.sign_in(page, "adam")
    page.goto(f"{site}/policy/layers/{ORG}/draft")
    expect(main).to_contain_text("Imported from settings.json")
    expect(warning).to_be_hidden()

    page.get_by_role("link", name="Change rule 1").click()
    page.get_by_label("Pattern", exact=True).fill("Bash(git push *)")
    expect(page.locator(".reads")).to_contain_text("Ask before Bash for commands like")
    expect(warning).to_contain_text("sandbox")
    page.get_by_role("button", name="Save to the draft").click()
    expect(main).to_contain_text("Saved in your draft")
    expect(warning).to_be_visible()

    page.goto(f"{site}/policy/layers/{ORG}/draft/yaml")
    expect(warning).to_be_visible()
    expect(page.locator("#yaml")).to_contain_text("imported: settings.json")
