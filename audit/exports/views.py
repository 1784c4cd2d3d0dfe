from django.http import FileResponse, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.http import urlencode
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_http_methods

from audit import jobs
from audit.access import Actor, role_required
from audit.errors import Invalid
from audit.exports.background import start
from audit.exports.formats import OF_THE_LOG, labels
from audit.exports.kept import Export, get_export, jobs_for
from audit.pages.filters import INCOMPLETE
from audit.pages.names import names_of
from audit.pages.paging import page_of
from audit.reading import READERS


@role_required(*READERS)
@require_http_methods(["GET", "HEAD", "POST"])
@never_cache
def exports(request: HttpRequest, actor: Actor) -> HttpResponse:
    if request.method == "POST":
        if (format := request.POST.get("format")) not in OF_THE_LOG:
            raise Invalid(
                _("Choose one of the formats %(formats)s.") % {"formats": ", ".join(OF_THE_LOG)}
            )
        return redirect("export", start(actor, str(format), request.POST).id)
    page = page_of(jobs_for(actor), ["-id"], request.GET)
    context = {
        "page": page,
        "exports": [Export(job) for job in page.items],
        "names": names_of(job.owner for job in page.items),
        "formats": labels(),
        "days": jobs.KEPT.days,
    }
    return render(request, "audit/exports/list.html", context)


@role_required(*READERS)
@require_http_methods(["GET", "HEAD", "POST"])
@never_cache
def export(request: HttpRequest, actor: Actor, job_id: int) -> HttpResponse:
    shown = get_export(actor, job_id)
    job, parameters = shown.job, shown.job.parameters["parameters"]
    if "again" in request.POST:
        return redirect("export", start(actor, job.parameters["format"], parameters).id)
    if "cancel" in request.POST:
        jobs.cancel(actor, job)
        job.refresh_from_db()
    context = {"export": shown, "job": job, "names": names_of([job.owner])}
    if shown.of_the_log:
        context |= {"query": urlencode(parameters), "incomplete": _(INCOMPLETE)}
    template = "state" if "HX-Request" in request.headers else "export"
    return render(request, f"audit/exports/{template}.html", context)


@role_required(*READERS)
@require_GET
@never_cache
def download(request: HttpRequest, actor: Actor, job_id: int) -> FileResponse:
    shown = get_export(actor, job_id)
    return FileResponse(shown.open(actor), as_attachment=True, filename=shown.file_name)
