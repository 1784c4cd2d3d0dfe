from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe

from audit.access import Actor, Role, role_required
from audit.models import Entry
from audit.pages.names import names_of
from audit.pages.paging import page_of
from oversight.deploys import records
from oversight.deploys.wording import describe

PAGE_EVENTS = 20


@role_required(Role.ADMIN)
@require_safe
@never_cache
def deploys(request: HttpRequest, actor: Actor) -> HttpResponse:
    entries = Entry.objects.with_bodies().filter(stream=records.STREAM)
    page = page_of(entries, ["-seq"], request.GET, PAGE_EVENTS)
    events = [entry.event() for entry in page.items]
    unacknowledged = records.unacknowledged().seqs
    context = {
        "page": page,
        "rows": [(each, [*map(describe, each.body.get("changes", ()))]) for each in events],
        "names": names_of(entry.actor for entry in page.items),
        # Not one that is newer than what this page shows.
        "pending": [seq for seq in unacknowledged if page.items and seq <= page.items[0].seq],
    }
    return render(request, "oversight/deploys/deploys.html", context)


@role_required(Role.ADMIN)
@require_POST
def acknowledge(request: HttpRequest, actor: Actor, seq: int) -> HttpResponse:
    records.acknowledge(actor, seq)
    messages.success(request, _("Acknowledged, for every admin."))
    return redirect("deploys")
