"""The pages on which an admin changes a draft."""

from functools import partial

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from approvals.editor import changes
from approvals.editor.forms import SettingsForm, uploaded_text
from approvals.editor.reading import yaml_file
from approvals.editor.rule_form import RuleForm
from approvals.editor.showing import Text, of_draft
from approvals.models import Draft
from approvals.policy import drafts
from approvals.policy.parse import parse
from approvals.policy.rules import Rule
from approvals.policy.sentences import sentence
from approvals.policy.versions import tidy
from audit.access import Actor, Role, role_required
from audit.errors import Invalid, Refused, Stale

form_methods = require_http_methods(["GET", "HEAD", "POST"])


@role_required(Role.ADMIN)
@require_safe
@never_cache
def rules(request: HttpRequest, actor: Actor, layer: str) -> HttpResponse:
    context = of_draft(drafts.of(actor, layer))
    marks = {
        after.rule.id: _("Changed") if before else _("New")
        for before, after in context["change"].sentences
        if after and after.rule
    }
    rows = [(said, marks.get(said.rule.id)) for said in context["shown"].rules]
    removed = [before for before, after in context["change"].sentences if not after and before.rule]
    context |= {"tab": "rules", "rows": rows, "removed": removed}
    return render(request, "approvals/policy/draft.html", context)


@role_required(Role.ADMIN)
@form_methods
@never_cache
def rule(request: HttpRequest, actor: Actor, layer: str, key: str = "") -> HttpResponse:
    draft = drafts.of(actor, layer)
    context, posted = of_draft(draft), request.method == "POST"
    old = _rule_at(draft, key)
    if key and not old and not posted:
        raise Stale(changes.GONE)
    form = RuleForm(layer, old, request.POST if posted else None)
    refusal: Refused | None = None
    if "HX-Request" in request.headers:
        reads = sentence(form.rule) if form.is_valid() else ""
        # Faults are pointed out on saving, not while the admin is still filling in.
        form = RuleForm(layer, old, request.POST, bind=False)
        context |= {"form": form, "reads": reads}
        return render(request, "approvals/policy/rule_fields.html", context)
    if form.is_valid():
        edit = partial(changes.change, layer, key) if key else partial(changes.add, layer)
        try:
            return _saved(
                request, draft, drafts.edit(actor, layer, partial(edit, form.rule, form.keys))
            )
        except Refused as error:
            refusal = error
    context |= {"form": form, "old": old, "refusal": refusal, "gone": bool(key) and not old}
    context["reads"] = sentence(old) if old and not posted else ""
    status = refusal.status if refusal else Invalid.status if posted else 200
    return render(request, "approvals/policy/rule.html", context, status=status)


def _rule_at(draft: Draft, key: str) -> Rule | None:
    parsed = Text(draft.layer, draft.text).parsed
    return changes.keyed(parsed.rules).get(key) if parsed and key else None


@role_required(Role.ADMIN)
@require_POST
def remove_rule(request: HttpRequest, actor: Actor, layer: str, key: str) -> HttpResponse:
    before = drafts.of(actor, layer)
    try:
        return _saved(
            request, before, drafts.edit(actor, layer, partial(changes.remove, layer, key))
        )
    except Stale as error:
        messages.warning(request, str(error))
        return redirect("policy-draft", layer)


@role_required(Role.ADMIN)
@form_methods
@never_cache
def settings(request: HttpRequest, actor: Actor, layer: str) -> HttpResponse:
    draft = drafts.of(actor, layer)
    if request.method != "POST":
        form = SettingsForm(initial=SettingsForm.shown(parse(draft.text, layer).settings))
    elif (form := SettingsForm(request.POST)).is_valid():
        try:
            edit = partial(changes.settle, layer, form.changes())
            return _saved(request, draft, drafts.edit(actor, layer, edit))
        except Refused as error:
            form.add_error(None, str(error))
    context = of_draft(draft) | {"form": form}
    status = Invalid.status if form.errors else 200
    return render(request, "approvals/policy/settings.html", context, status=status)


@role_required(Role.ADMIN)
@form_methods
@never_cache
def as_yaml(request: HttpRequest, actor: Actor, layer: str) -> HttpResponse:
    draft = drafts.of(actor, layer)
    if "download" in request.GET:
        return yaml_file(f"{layer}-draft", draft.text)
    typed = started_from = draft.text
    refusal: Refused | None = None
    if request.method == "POST":
        typed, started_from = (tidy(request.POST.get(n, "")) for n in ("text", "started_from"))
        try:
            text = uploaded_text(request.FILES.get("file")) if "upload" in request.POST else typed
            return _saved(
                request, draft, drafts.save(actor, layer, text, started_from), "policy-yaml"
            )
        except drafts.Clashed as clash:
            refusal, typed, started_from = clash, clash.merged.text, clash.current
        except Refused as error:
            refusal = error
    context = of_draft(draft) | {"tab": "yaml", "refusal": refusal, "started_from": started_from}
    context["typed"] = Text(layer, typed)
    status = refusal.status if refusal else 200
    return render(request, "approvals/policy/yaml.html", context, status=status)


def _saved(
    request: HttpRequest, before: Draft, after: Draft, to: str = "policy-draft"
) -> HttpResponse:
    if before.proposed and not after.proposed:
        messages.warning(request, _("Saved. That withdrew your proposal, so propose it again."))
    elif drafts.saved(after):
        messages.success(request, _("Saved in your draft. Nothing changes until you publish it."))
    else:
        messages.info(request, _("This is the same as the policy in force, so you have no draft."))
    return redirect(to, after.layer)
