"""The pages that show policy: what is in force, and what has been."""

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.http import content_disposition_header
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from approvals import control
from approvals.editor.showing import Change, Text
from approvals.models import Draft
from approvals.policy import drafts, versions
from approvals.policy.rules import MANAGED, ORGANISATION
from approvals.policy.sentences import default_ceilings, layer_title
from audit.access import Actor, Role, role_required
from audit.pages.names import names_of
from audit.pages.paging import page_of

READERS = (Role.ADMIN, Role.COMPLIANCE)


@role_required(*READERS)
@require_safe
@never_cache
def overview(request: HttpRequest, actor: Actor) -> HttpResponse:
    state, admin = control.current(), actor.has(Role.ADMIN)
    texts = [Text(name, versions.in_force(name)) for name in versions.layers()]
    own = Draft.objects.filter(author=actor.id).defer("text").order_by("layer")
    context = {
        "version": state.policy.version,
        "layers": [t for t in texts if t.rules or t.settings or t.layer == ORGANISATION],
        "flows": [text for text in texts if text.flow],
        "drafts": [(layer_title(d.layer), d, drafts.behind(d)) for d in own] if admin else [],
        "edits": admin,
        "ceilings": default_ceilings(),
    }
    return render(request, "approvals/policy/overview.html", context)


@role_required(*READERS)
@require_safe
@never_cache
def layer_in_force(request: HttpRequest, actor: Actor, layer: str) -> HttpResponse:
    versions.require_layer(layer)
    latest, edits = versions.latest(layer), actor.has(Role.ADMIN) and layer != MANAGED
    context = {
        "layer": layer,
        "shown": Text(layer, versions.in_force(layer)),
        "latest": latest,
        "names": names_of([latest.entry["actor"]] if latest else []),
        "edits": edits,
        "drafted": edits and Draft.objects.filter(author=actor.id, layer=layer).exists(),
        "has_file": bool(settings.OVERSIGHT_MANAGED_POLICY),
    }
    return render(request, "approvals/policy/layer.html", context)


@role_required(*READERS)
@require_safe
@never_cache
def history(request: HttpRequest, actor: Actor, layer: str | None = None) -> HttpResponse:
    if layer:
        versions.require_layer(layer)
    page = page_of(versions.history(layer), ["-seq"], request.GET, size=20)
    events = [entry.event() for entry in page.items]
    people = (who for e in events for who in (e.entry["actor"], e.body.get("approved_by")) if who)
    context = {
        "page": page,
        "layer": layer,
        "title": layer and layer_title(layer),
        "rows": [(layer_title(each.body["layer"]), each) for each in events],
        "names": names_of(people),
    }
    return render(request, "approvals/policy/history.html", context)


@role_required(*READERS)
@require_safe
@never_cache
def version(request: HttpRequest, actor: Actor, number: int) -> HttpResponse:
    published = versions.published(number)
    layer, text = published.body["layer"], versions.tidy(published.body["text"])
    if "download" in request.GET:
        return yaml_file(f"{layer}-{number}", published.body["text"])
    earlier = versions.latest(layer, before=published)
    change = Change(layer, versions.tidy(earlier.body["text"]) if earlier else versions.EMPTY, text)
    context = {
        "number": number,
        "published": published,
        "layer": layer,
        "change": change,
        "shown": change.new,
        "in_force": text == versions.in_force(layer),
        "edits": actor.has(Role.ADMIN) and layer != MANAGED,
        "names": names_of(
            filter(None, [published.entry["actor"], published.body.get("approved_by")])
        ),
    }
    return render(request, "approvals/policy/version.html", context)


@role_required(*READERS)
@require_safe
@never_cache
def download(request: HttpRequest, actor: Actor, layer: str) -> HttpResponse:
    versions.require_layer(layer)
    return yaml_file(layer, versions.in_force(layer))


def yaml_file(name: str, text: str) -> HttpResponse:
    disposition = content_disposition_header(True, f"policy-{name.replace(':', '-')}.yaml")
    headers = {"Content-Disposition": disposition}
    return HttpResponse(text, "application/yaml; charset=utf-8", headers=headers)
