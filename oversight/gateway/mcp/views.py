from django.contrib import messages
from django.db.models import Exists, OuterRef, Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe

from approvals.models import Definition, LastListed
from approvals.visibility import SEE_ALL
from approvals.words import Effect
from audit import log
from audit.access import Actor, Role, role_required
from audit.pages.names import names_of
from audit.pages.paging import page_of
from oversight.gateway.mcp import definitions

_IN_USE = Exists(LastListed.objects.filter(definition=OuterRef("pk")))


@role_required(*SEE_ALL)
@require_safe
@never_cache
def tools(request: HttpRequest, actor: Actor) -> HttpResponse:
    # The same order as in `departs_from`, for a whole page in one query.
    earlier = Definition.objects.filter(
        Q(seq__lt=OuterRef("seq")) | Q(effect__gt=""), tool=OuterRef("tool")
    )
    rows = Definition.objects.annotate(in_use=_IN_USE, changed=Exists(earlier))
    context = {
        "page": page_of(
            rows.filter(Q(in_use=True) | Q(effect__gt="")), ["tool", "seq"], request.GET
        ),
        "first": _next_to_confirm(),
    }
    return render(request, "oversight/mcp/tools.html", context)


@role_required(*SEE_ALL)
@require_safe
@never_cache
def definition(request: HttpRequest, actor: Actor, seq: int) -> HttpResponse:
    found = definitions.get(seq)
    content, earlier = definitions.content_of(found), definitions.departs_from(found.tool, found)
    seqs = filter(None, (found.seq, found.confirmed))
    events = [log.read(definitions.STREAM, each, each)[0] for each in seqs]
    context = {
        "definition": found,
        "content": content,
        "hinted": definitions.hinted(content).value,
        "earlier": earlier,
        "rows": earlier and definitions.differences(earlier, found),
        "events": events,
        "names": names_of(each.entry["actor"] for each in events),
        "effects": [
            (Effect.READ.value, _("It changes nothing. It runs unless a rule objects.")),
            (Effect.REVERSIBLE.value, _("It can be undone. It runs unless a rule objects.")),
            (Effect.IRREVERSIBLE.value, _("It cannot be undone. It asks unless a rule allows it.")),
        ],
    }
    return render(request, "oversight/mcp/definition.html", context)


@role_required(Role.ADMIN)
@require_POST
def confirm(request: HttpRequest, actor: Actor, seq: int) -> HttpResponse:
    effect = request.POST.get("effect")
    definitions.confirm(actor, seq, "unchosen" if effect is None else effect)
    if not effect:
        messages.success(request, _("The confirmation is withdrawn."))
        return redirect("mcp-definition", seq)
    tool = definitions.get(seq).tool
    messages.success(request, _("The effect of %(tool)s is confirmed.") % {"tool": tool})
    following = _next_to_confirm(after=tool)
    return redirect("mcp-definition", following.seq) if following else redirect("mcp-tools")


def _next_to_confirm(after: str = "") -> Definition | None:
    waiting = Definition.objects.filter(_IN_USE, effect="", tool__gt=after)
    return waiting.order_by("tool", "seq").first()
