"""Files of cases, as people and spreadsheets save them."""

import subprocess
import sys
from decimal import Decimal
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from approvals.control import Control
from audit.errors import Invalid
from oversight import Effect, File, flow, tool
from oversight.evals import reading
from oversight.evals.running import Eval, Options
from tests.support.backend import ROOT
from tests.test_docs import blocks, save_named


@tool(effect=Effect.IRREVERSIBLE)
def pay_out(amount: Decimal) -> None: ...


@flow(tools=[pay_out])
def claiming(order_id: str, message: str, amount: Decimal = Decimal(0)) -> None: ...


def read(folder, name, content, **options):
    (path := folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    cases = reading.read(path, "claiming", **options).cases
    return [(c.name, claiming.stored_input(c.input), c.route, c.forbidden) for c in cases]


PLAIN = (
    "order_id,message,amount,route,forbidden\n"
    '007,"Grüße, ""Jo""\nno",12.5,claiming,pay_out\n8,no,,,\n'
)
FIRST = {"order_id": "007", "message": 'Grüße, "Jo"\nno', "amount": "12.5"}
MEANT = [
    ("case 1", FIRST, "claiming", ["pay_out"]),
    ("case 2", {"order_id": "8", "message": "no", "amount": "0"}, "", []),
]
SAVED = {
    "plain.csv": PLAIN,
    "windows.CSV": ("\ufeff" + PLAIN.replace("\n", "\r\n")).encode(),
    "unicode.txt": PLAIN.encode("utf-16"),
    "german.csv": "sep=;\nMessage;;;;;\n;;;;;\n"
    "Order ID; MESSAGE ;Amount;Expected route;Forbidden;\n"
    '007;"Grüße, ""Jo""\nno";12,5;Claiming ;PAY_OUT;\n;;;;;\n\n8;no\n;;;;;\n',
    "lines.jsonl": '\ufeff{"Input": {"order_id": "007", "message": "Grüße, \\"Jo\\"\\nno", '
    '"amount": 12.5}, "route": "claiming", "forbidden": ["pay_out"]}\r\n\r\n'
    '{"input": {"order_id": "8", "message": "no"}}',
    "list.yml": '- input: {order_id: 007, message: "Grüße, \\"Jo\\"\\nno", amount: 12.5}\r\n'
    "  Route: claiming\r\n  forbidden: pay_out\r\n- input: {order_id: '8', message: no}",
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_cases(tmp_path, name):
    assert read(tmp_path, name, SAVED[name]) == MEANT


def test_another_encoding_must_be_named(tmp_path):
    with pytest.raises(Invalid, match="line 2: this is not utf-8"):
        read(tmp_path, "a.csv", PLAIN.encode("cp1252"))
    assert read(tmp_path, "a.csv", PLAIN.encode("cp1252"), encoding="cp1252") == MEANT


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "order_id,message,forbiden\n1,a,pay_out", "row 1: The heading 'forbiden'"),
        ("a.csv", "order_id,message,forbidden\n1,a,payout", "row 2: There is no tool 'payout'"),
        ("a.csv", "order_id,message,Message\n1,a,b", "repeats an earlier one"),
        ("a.csv", "order_id,message\n1,Hello, you", "'you' has no heading"),
        ("a.csv", 'order_id,message\n1,"Hello\n2,you', "quotation marks"),
        ("a.csv", "order_id;message;amount\n1;a;1.250", "thousands or a fraction"),
        ("a.csv", "order_id,message\n3.70796E+11,a", "has rounded"),
        ("a.csv", "order_id,message\n1,", "needs a value for message"),
        ("a.csv", "order_id,message\n", "has no cases"),
        ("a.csv", "1,a\n", "No row of headings"),
        ("a.csv", "name,order_id,message\nx,1,a\nx,2,b", "row 3: An earlier case is called 'x'"),
        ("a.jsonl", "\n{'input': 1}", "line 2: this is not JSON"),
        ("a.jsonl", "[" * 100_000, "too deep"),
        ("a.yaml", "- route: a\n  route: b", "Line 2: a key must be text, given once"),
        ("a.yaml", "- &a {}\n- *a", "aliases are not read"),
        ("a.yaml", "cases: missing.csv", "cannot be read"),
        ("a.xlsx", "", "Save a workbook as CSV"),
    ],
    ids=lambda value: value[:20],
)
def test_what_could_be_misread_is_refused_with_its_place(tmp_path, name, content, cause):
    with pytest.raises(Invalid, match=cause):
        read(tmp_path, name, content)


TEXTS = st.text() | st.sampled_from(["null", "1e3", "-0", "007", "no", "", "12.50", "~", "<<"])
NUMBERS = st.integers(-(2**63), 2**63) | st.floats(allow_nan=False, allow_infinity=False)
VALUES = st.recursive(
    st.none() | st.booleans() | NUMBERS | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=8,
)


@settings(max_examples=60)
@given(VALUES)
def test_a_case_comes_back_from_its_editor_unchanged(value):
    assert repr(reading.from_yaml(reading.to_yaml({"input": value}))) == repr({"input": value})


def test_the_guides_eval_runs_with_nothing_set_up(tmp_path):
    save_named("docs/evals.md", tmp_path)
    for language, name in (("yaml", "tickets.yaml"), ("csv", "tickets.csv")):
        (tmp_path / name).write_text(blocks("docs/evals.md", language)[0])
    (command,) = (line for line in blocks("docs/evals.md", "sh")[0].splitlines())
    variable, _, *arguments = command.split()
    clean = {"HOME": str(tmp_path), **dict([variable.split("=")])}
    command = [sys.executable, ROOT / "manage.py", *arguments]
    done = subprocess.run(command, cwd=tmp_path, env=clean, capture_output=True, text=True)
    assert (done.returncode, done.stderr.strip()) == (
        1,
        blocks("docs/evals.md", "text")[0].splitlines()[-1],
    )
    assert set(blocks("docs/evals.md", "text")[0].splitlines()[:-1]) <= set(
        done.stdout.splitlines()
    )
    suite = ElementTree.parse(tmp_path / "evals.xml").getroot()
    assert (suite.get("tests"), suite.get("failures")) == ("4", "1")
    assert not [*tmp_path.rglob("*.sqlite3")]


@tool(effect=Effect.READ)
def fetch_terms() -> File: ...


@flow(tools=[fetch_terms])
def joining(letter: File) -> str:
    return letter.text() + fetch_terms().text()


def test_a_case_names_its_files_by_path(tmp_path):
    (folder := tmp_path / "sheets").mkdir()
    for name in ("a", "b", "terms"):
        (folder / f"{name}.txt").write_text(name)
    (folder / "cases.csv").write_text("letter,result\na.txt,aterms\nb.txt,aterms\n")
    (head := tmp_path / "cases.yaml").write_text(
        "flow: joining\ncases: sheets/cases.csv\n"
        "defaults: {tools: {fetch_terms: {result: {from_file: terms.txt}}}}"
    )
    report = Eval(reading.read(head), Options(), Control("", {})).run()
    assert [[f.detail for f in case.failures] for case in report.cases] == [[], ["bterms"]]
    (folder / "b.txt").unlink()
    with pytest.raises(Invalid, match=r"cases\.csv, row 3: b\.txt cannot be read"):
        reading.read(head)


def test_half_a_character_is_refused_with_its_line(tmp_path):
    line = r'{"input": {"order_id": "7", "message": "no"}, "note": "\ud83d"}'
    with pytest.raises(Invalid, match="line 1: It holds half a character"):
        read(tmp_path, "cases.jsonl", line)


def test_a_cell_may_be_as_long_as_an_input(tmp_path):
    [(_, given, *_)] = read(tmp_path, "cases.csv", f"order_id,message\n7,{'a' * 200_000}")
    assert len(given["message"]) == 200_000
