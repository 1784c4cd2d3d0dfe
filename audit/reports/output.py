"""The report as a PDF. Importing this adds the export format `pdf`."""

from typing import IO

from django.conf import settings
from django.utils.translation import gettext_lazy, gettext_noop

from audit.access import Actor
from audit.exports import FORMATS, Format
from audit.jobs import Progress
from audit.reports import document, pdf, tally
from audit.reports.forms import ScopeForm
from audit.reports.scope import Scope
from audit.values import Json

FORMAT = "pdf"
JOBS = {tally.KIND: tally.job}


def _settle(parameters: Json) -> Json:
    chosen = ScopeForm(parameters).scope()
    return Scope(chosen.since, chosen.until, chosen.flows).stored()


def _describe(parameters: Json) -> str:
    scope = Scope.read(parameters)
    return f"{document.period_of(scope)} · {document.flows_of(scope)}"


def _write(out: IO[bytes], actor: Actor, parameters: Json, progress: Progress) -> None:
    report = document.build(tally.job(parameters, progress))
    progress(gettext_noop("Setting the pages"), 0, 0)
    pdf.render("audit/reports/report.typ", report | {"site": settings.OVERSIGHT_URL}, out)


FORMATS[FORMAT] = Format(
    gettext_lazy("AI Act report (PDF)"), "pdf", _write, _describe, _settle, translated=True
)
