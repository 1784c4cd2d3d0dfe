"""An export that was started: what became of it, and handing its file over."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO

from django.db.models import QuerySet
from django.utils.translation import gettext as _

from audit import jobs, log
from audit.access import Actor
from audit.errors import NotFound, Stale
from audit.events import event
from audit.export import STREAM
from audit.exports import files
from audit.exports.formats import FORMATS, OF_THE_LOG, Format
from audit.models import Entry, Job
from audit.proof.entries import ERASURE
from audit.templatetags.ui import badge_words


@dataclass
class Export:
    job: Job

    @property
    def format(self) -> Format:
        return FORMATS[self.job.parameters["format"]]

    @property
    def description(self) -> str:
        return self.format.describe(self.job.parameters["parameters"])

    @property
    def of_the_log(self) -> bool:
        return self.job.parameters["format"] in OF_THE_LOG

    @property
    def path(self) -> Path:
        return files.path_of(self.job.about, self.format.ending)

    @property
    def file_name(self) -> str:
        return f"oversight-{self.job.created:%Y-%m-%d}-{self.job.id}.{self.format.ending}"

    @property
    def kept_until(self) -> str:
        return (self.job.created + jobs.KEPT).isoformat()

    @cached_property
    def status(self) -> str:
        if self.job.status != Job.Status.COMPLETED:
            return self.job.status
        return "ready" if self.path.exists() else "removed"

    @cached_property
    def erasure(self) -> Entry | None:
        """The latest one since it was started. Each removes every export's file."""
        since = Entry.objects.filter(type=ERASURE, time__gte=self.job.created)
        return since.order_by("-time").first()

    def open(self, actor: Actor) -> IO[bytes]:
        """The download is logged before a byte is handed over."""
        actor.require(*self.format.roles)
        if self.job.status != Job.Status.COMPLETED:
            raise Stale(
                _("This export has no file: it is %(status)s.")
                % {"status": badge_words(self.job.status).lower()}
            )
        try:
            file = self.path.open("rb")
        except FileNotFoundError:
            raise NotFound(_("This export's file has been removed. Its page says why.")) from None
        body = {name: self.job.parameters[name] for name in ("format", "parameters")}
        try:
            log.record(STREAM, event("log.downloaded", {"job": self.job.id, **body}, actor.id))
        except BaseException:
            file.close()
            raise
        return file


def jobs_for(actor: Actor) -> QuerySet[Job]:
    allowed = [name for name, format in FORMATS.items() if actor.has(*format.roles)]
    return Job.objects.filter(kind=files.KIND, parameters__format__in=allowed)


def get_export(actor: Actor, job_id: int) -> Export:
    if job := jobs_for(actor).filter(id=job_id).first():
        return Export(job)
    raise NotFound(
        _("There is no such export for your role. Exports are removed after %(days)s days.")
        % {"days": jobs.KEPT.days}
    )
