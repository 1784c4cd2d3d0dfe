"""A report as text, and as JUnit XML."""

from collections.abc import Iterator, Sequence
from xml.etree import ElementTree

from audit.templatetags.ui import cost
from oversight.evals import figures
from oversight.evals.results import Rate
from oversight.evals.running import Report

MAX_LISTED = 20


def as_text(report: Report) -> str:
    return "\n".join(map(_printable, _lines(report)))


def _lines(report: Report) -> Iterator[str]:
    cases, k = report.cases, report.trials
    failing = [case for case in cases if not case.passes]
    for case in failing[:MAX_LISTED]:
        yield f"FAILED {case.name}: {case.passed} of {k} trials passed"
        yield from (f"    {failure}" for failure in case.failures)
    if len(failing) > MAX_LISTED:
        yield f"… and {len(failing) - MAX_LISTED:,} more. --junit writes them all."
    yield from [""] * bool(failing)
    yield f"{report.candidate or report.flow} {report.version}, answered by {report.model}"
    yield f"{len(cases) - len(failing):,} of {len(cases):,} cases passed {k} of {k} trials"
    if not cases:
        return
    rates = enumerate(figures.passes(cases), 1)
    yield from _table(["", "Rate", "95% interval"], [[f"pass^{n}", *_rate(r)] for n, r in rates])
    routes = [[r.route, str(r.cases), *_rate(r.passes[-1])] for r in figures.by_route(cases)]
    yield from _table(["Route", "Cases", f"pass^{k}", "95% interval"], routes)
    taken, rows = figures.confusion(cases)
    counts = [[expected, *(str(count) for _, count in row)] for expected, row in rows]
    yield from _table(["Expected \\ taken", *taken], counts)
    median, slow = figures.latency(cases)
    yield ""
    yield f"Cost {cost(report.cost)}. A trial took {median:.3f} s, and 95% at most {slow:.3f} s."


def _rate(rate: Rate) -> list[str]:
    return [f"{rate.value:.3f}", f"{rate.low:.3f} to {rate.high:.3f}"]


def _table(headings: list[str], rows: Sequence[list[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    yield from [""] * bool(rows)
    for first, *rest in [headings, *rows] if rows else []:
        yield "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])])


def _printable(text: str) -> str:
    """A terminal would obey a control character, and XML cannot hold one."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def as_junit(report: Report) -> bytes:
    failing = sum(not case.passes for case in report.cases)
    counts = {"tests": len(report.cases) + len(report.unplayed), "failures": failing}
    counts["errors"] = len(report.unplayed)
    totals = {key: str(count) for key, count in counts.items()}
    root = ElementTree.Element("testsuites", totals)
    name = _printable(report.suite or report.flow)
    suite = ElementTree.SubElement(root, "testsuite", totals, name=name)
    properties = ElementTree.SubElement(suite, "properties")
    rates = {f"pass^{k}": f"{r.value:.3f}" for k, r in enumerate(figures.passes(report.cases), 1)}
    for key, value in {"model": report.model, "version": report.version, **rates}.items():
        ElementTree.SubElement(properties, "property", name=key, value=value)

    def add(name: str, ms: int = 0) -> ElementTree.Element:
        about = {"name": _printable(name), "classname": report.flow, "time": f"{ms / 1000:.3f}"}
        return ElementTree.SubElement(suite, "testcase", about)

    for case in report.cases:
        element = add(case.name, sum(case.ms))
        if not case.passes:
            message = f"{case.passed} of {case.trials} trials passed. {case.failures[0].sentence}"
            failure = ElementTree.SubElement(element, "failure", message=message)
            failure.text = "\n".join(_printable(str(each)) for each in case.failures)
    for unplayed in report.unplayed:
        ElementTree.SubElement(add(unplayed), "error", message="The spending cap was reached.")
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))
