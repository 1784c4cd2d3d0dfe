"""The page on which staff keep the system's record and their attestations."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.utils.translation import gettext as _
from django.views.decorators.http import require_http_methods

from audit.access import Actor, Role, role_required
from audit.errors import Refused
from audit.reading import READERS
from audit.reports import record
from audit.reports.document import attestation
from audit.reports.duties import duties
from audit.reports.forms import AttestationForm, RecordForm, WithdrawalForm


@role_required(*READERS)
@require_http_methods(["GET", "HEAD", "POST"])
def page(request: HttpRequest, actor: Actor) -> HttpResponse:
    if request.method != "POST":
        return _shown(request, actor)
    actor.require(Role.COMPLIANCE)
    name, form = _posted(request.POST)
    status = 422
    if form.is_valid():
        try:
            messages.success(request, _save(actor, form))
            return redirect("report-record")
        except record.Clash as clash:
            form, status = _merged(form, clash), clash.status
        except Refused as refusal:
            form.add_error(None, str(refusal))
            status = refusal.status
    return _shown(request, actor, status, **{name: form})


def _posted(data: Any) -> tuple[str, Any]:
    if "withdraw" in data:
        return "withdrawal", WithdrawalForm(data)
    if "statement" in data:
        return "attesting", AttestationForm(data)
    return "form", RecordForm(data)


def _save(actor: Actor, form: Any) -> str:
    given = form.cleaned_data
    if isinstance(form, WithdrawalForm):
        record.withdraw(actor, given["withdraw"], given["reason"])
        return _("The attestation is withdrawn.")
    if isinstance(form, AttestationForm):
        record.attest(actor, **given)
        return _("The attestation is recorded.")
    record.change(actor, given, given["version"])
    return _("The record is saved.")


def _merged(form: RecordForm, clash: record.Clash) -> RecordForm:
    """This person's edits on top of the other's, with the other's words beside each clash."""
    now, given = record.read(), form.cleaned_data
    merged = RecordForm(
        now.values | record.edits(given, given["version"]) | {"version": now.version}
    )
    merged.add_error(
        None,
        _("Not saved. %(clash)s Your text is kept below. Save again to use it.") % {"clash": clash},
    )
    for name in clash.fields:
        merged.add_error(
            name, _("It now says: %(value)s") % {"value": now.in_words(name) or _("(nothing)")}
        )
    return merged


def _shown(request: HttpRequest, actor: Actor, status: int = 200, **posted: Any) -> HttpResponse:
    now = record.read()
    attested = {each.body["paragraph"] for each in now.standing}
    context = {
        "may_edit": actor.has(Role.COMPLIANCE),
        "rows": [(_(label), now.in_words(name)) for name, label in record.FIELDS.items()],
        "form": RecordForm(initial=now.values | {"version": now.version}),
        "attesting": AttestationForm(initial={"day": timezone.localdate()}),
        "attestations": [
            attestation(each) | {"withdrawal": now.withdrawals.get(seq)}
            for seq, each in reversed(now.attestations.items())
        ],
        "wanted": [
            (duty.paragraph, _(duty.attest))
            for duty in duties().values()
            if duty.attest and duty.paragraph not in attested and duty.ours(now)[0] is not False
        ],
    }
    return render(request, "audit/reports/record.html", context | posted, status=status)
