from functools import partial

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.http import require_http_methods, require_safe

from approvals import catalog, control, outside, steering
from approvals.visibility import SEE_ALL
from audit.access import Actor, Role, role_required
from audit.errors import NotFound
from audit.pages.names import names_of
from oversight.steering.diagram import caption, draw, title
from oversight.steering.forms import DialForm
from oversight.steering.paths import paths_of
from oversight.steering.profiles import SETTINGS, AgentProfile, Profile


@role_required(*SEE_ALL)
@require_safe
def flows(request: HttpRequest, actor: Actor) -> HttpResponse:
    state = control.current()
    profiles = [Profile(name, state) for name in sorted(catalog.flows)]
    profiles.sort(key=lambda profile: not profile.entry)
    profiles += [AgentProfile(name, state) for name in outside.agents()]
    return render(request, "oversight/flows/list.html", {"profiles": profiles})


@role_required(*SEE_ALL)
@require_http_methods(["GET", "HEAD", "POST"])
def flow(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    if name not in catalog.flows and not outside.is_agent(name):
        raise NotFound(_("No flow of that name is loaded. Check OVERSIGHT_FLOWS."))
    profile = (Profile if name in catalog.flows else AgentProfile)(name, control.current())
    form = DialForm(initial={"dial": profile.setting.dial})
    if request.method == "POST":
        actor.require(Role.ADMIN)
        form = DialForm(request.POST)
    if form.carry_out(partial(steering.set_dial, actor, name)):
        label = SETTINGS[form.cleaned_data["dial"]].label
        messages.success(
            request,
            _("The dial of %(name)s is now at “%(label)s”.") % {"name": name, "label": label},
        )
        return redirect("flow", name)
    paths = paths_of(name)
    context = {
        "profile": profile,
        "form": form,
        "settings": SETTINGS.values(),
        "names": names_of([profile.last_set.entry["actor"]] if profile.last_set else []),
        "paths": paths,
        "diagram": paths.edges and draw(paths.edges),
        "edges": [
            ([(title(node), caption(node)) for node in edge], times)
            for edge, times in paths.edges.items()
        ],
    }
    return render(request, "oversight/flows/flow.html", context, status=form.status)
