"""Every type of event that the source writes is mapped to paragraphs of the Act."""

import ast
import re
from collections import defaultdict

from approvals.words import LIVE, Kind, Status
from audit.articles import ARTICLES, PARAGRAPHS, types_for
from audit.pages.conditions import ENDINGS, KINDS
from audit.types import TYPES
from tests.support.backend import ROOT

DOTTED = re.compile(r"[a-z_]+\.[a-z_]+")


def name_of(node):
    return getattr(node, "id", None) or getattr(node, "attr", None)


def assignments_and_calls(sources):
    trees = {module: ast.parse(source) for module, source in sources.items()}
    nodes = [(module, node) for module, tree in trees.items() for node in ast.walk(tree)]
    imported = {
        (module, each.asname or each.name): (node.module, each.name)
        for module, node in nodes
        if isinstance(node, ast.ImportFrom)
        for each in node.names
    }

    def home(module, function):
        """The module that defines it, since many share a name. None: it may be any."""
        if isinstance(function, ast.Name):
            return imported.get((module, function.id), [module])[0]
        owner = ".".join(imported.get((module, name_of(getattr(function, "value", None))), ()))
        return owner if owner in trees else None

    assigned, calls = defaultdict(list), defaultdict(list)
    for module, node in nodes:
        if isinstance(node, ast.Assign):
            for target in node.targets:
                for name in getattr(target, "elts", [target]):
                    assigned[name_of(name)].append(node.value)
        elif isinstance(node, ast.FunctionDef):
            for call in (each for each in ast.walk(node) if isinstance(each, ast.Call)):
                calls[name_of(call.func)].append((call, node, module, home(module, call.func)))
    return assigned, calls


def types_written(sources):
    """Follows the first argument of `event` back through constants and wrapping functions."""
    assigned, calls = assignments_and_calls(sources)
    found, takers = set(), [("event", 0, None)]
    for taker, place, defined_in in takers:
        for call, caller, module, home in calls[taker]:
            if home and defined_in and home != defined_in:
                continue
            own = [each.arg for each in caller.args.args if each.arg != "self"]
            local = [each for each in ast.walk(caller) if isinstance(each, ast.Assign)]
            for part in (
                part for given in call.args[place : place + 1] for part in ast.walk(given)
            ):
                name = name_of(part) or ""
                if name in own and (caller.name, own.index(name), module) not in takers:
                    takers.append((caller.name, own.index(name), module))
                values = [part, *(assigned[name] if name.isupper() else [])]
                values += [each.value for each in local if name_of(each.targets[0]) == name]
                texts = (getattr(each, "value", "") for value in values for each in ast.walk(value))
                found |= {
                    text for text in texts if isinstance(text, str) and DOTTED.fullmatch(text)
                }
    return found


def test_types_are_found_however_they_reach_the_log():
    source = """
KEPT = "a.constant"
def note(by, type): event(type, {})
def work(flag):
    chosen = "a.local" if flag else "a.other"
    event("a.plain", {"file": "seal.txt"}), event(KEPT, {}), event(chosen, {})
    note(None, "a.wrapped")
"""
    other = 'def note(file, by): ...\ndef work(): note(None, "seal.key")'
    assert types_written({"one": source, "other": other}) == {
        "a.plain",
        "a.constant",
        "a.local",
        "a.other",
        "a.wrapped",
    }


def test_every_type_that_the_source_writes_is_in_the_table():
    paths = [
        path for app in ("audit", "approvals", "oversight") for path in ROOT.glob(f"{app}/**/*.py")
    ]
    written = types_written(
        {".".join(path.relative_to(ROOT).with_suffix("").parts): path.read_text() for path in paths}
    )
    assert {"halt.set", "tool.intent", "user.added", "log.read"} <= written
    endings = {f"run.{status}" for status in Status if status not in LIVE}  # Put together in code.
    assert (written | endings) - TYPES.keys() == set()


def test_every_type_is_evidence_for_paragraphs_that_exist():
    faulty = {
        name: each.paragraphs
        for name, each in TYPES.items()
        if not each.paragraphs or {*each.paragraphs} - PARAGRAPHS.keys()
    }
    assert faulty == {}
    assert {paragraph.partition("(")[0] for paragraph in PARAGRAPHS} == ARTICLES.keys()


def test_an_article_includes_its_paragraphs_and_no_others():
    assert "run.stopped" in {*types_for("14")} & {*types_for("14(4)")} & {*types_for("14(4)(e)")}
    assert "run.stopped" not in types_for("14(4)(d)")
    assert types_for("1") == []


def test_the_filters_offer_every_kind_and_ending():
    assert {*KINDS} == {*Kind}
    assert {*ENDINGS} == {*Status} - {*LIVE} | {Status.BLOCKED}
