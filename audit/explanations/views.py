from functools import partial
from io import BytesIO
from typing import Any

from django import forms
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import get_language, gettext_lazy
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_safe

from audit import log
from audit.access import Actor, Role, role_required
from audit.erasure.lock import exporting
from audit.erasure.survey import Tags
from audit.errors import Invalid
from audit.explanations import records, texts
from audit.explanations.account import account
from audit.explanations.scope import check_subject, scope_of, several, started
from audit.incidents.forms import OnceForm, text_field
from audit.language import speaking
from audit.reading import note_read
from audit.reports import pdf
from audit.subjects import checked_key

MAX_LISTED = 20


class WhomForm(forms.Form):
    name = text_field(
        gettext_lazy("Whom is it for?"),
        gettext_lazy("Their name or id, as the run's data subject."),
        rows=1,
    )


class ProduceForm(OnceForm):
    subject = forms.CharField(widget=forms.HiddenInput, required=False)
    through = forms.IntegerField(widget=forms.HiddenInput, min_value=1, max_value=2**31 - 1)
    contact = text_field(
        gettext_lazy("Whom to contact, and how"),
        gettext_lazy("It is printed as you type it. Give an office, not a person."),
    )
    language = forms.ChoiceField(
        label=gettext_lazy("Language of the explanation"),
        choices=settings.LANGUAGES,
        initial=get_language,
        required=False,
        help_text=gettext_lazy("Texts that you tick are not translated."),
    )

    def clean(self) -> None:
        # The boxes stand beside their texts, so no field draws them.
        self.cleaned_data["released"] = forms.SelectMultiple().value_from_datadict(
            self.data, self.files, "released"
        )


@role_required(Role.COMPLIANCE)
@require_http_methods(["GET", "HEAD", "POST"])
@never_cache
def explain(request: HttpRequest, actor: Actor, run_id: str) -> HttpResponse:
    """Asks whom it is for, if that is open, and then which texts to release."""
    stream = started(run_id).stream
    last_seq, tags = log.head_of(stream).seq, Tags(stream)
    subject, ticked = "", request.POST.getlist("released")
    context: dict[str, Any] = {"run_id": run_id, "earlier": records.produced(run_id)[:MAX_LISTED]}
    if "through" in request.POST:
        form = ProduceForm(request.POST)
        if number := form.carry_out(partial(records.produce, actor, run_id)):
            return redirect("explanation", run_id, number)
        subject = form.cleaned_data.get("subject", "")
        last_seq = min(last_seq, form.cleaned_data.get("through", last_seq))
    else:
        if several(tags):
            # By POST, so that the name is in no address.
            whom = WhomForm(request.POST if request.method == "POST" else None)
            if not (subject := _subject(whom, tags)):
                status = 422 if whom.errors else 200
                template = "audit/explanations/whom.html"
                return render(request, template, context | {"form": whom}, status=status)
            context["name"] = whom.cleaned_data["name"]
        form = ProduceForm(initial={"subject": subject, "through": last_seq})
    note_read(actor, "run", stream=stream)
    context |= {
        "form": form,
        "told": account(run_id, scope_of(run_id, subject, last_seq)).content(lambda key: True),
        "choosing": True,
        "ticked": ticked,
        "several": several(tags),
        "longest": texts.MAX_TEXT,
    }
    return render(request, "audit/explanations/prepare.html", context, status=form.status)


@role_required(Role.COMPLIANCE)
@require_safe
@never_cache
def explanation(request: HttpRequest, actor: Actor, run_id: str, number: int) -> HttpResponse:
    context = {"told": _read(actor, run_id, number), "number": number}
    return render(request, "audit/explanations/explanation.html", context)


@role_required(Role.COMPLIANCE)
@require_safe
@never_cache
def document(request: HttpRequest, actor: Actor, run_id: str, number: int) -> HttpResponse:
    name = f"explanation-{run_id[-8:]}-{number}.pdf"
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    out = BytesIO()
    with exporting():
        told = _read(actor, run_id, number)
        with speaking(told["language"]):
            pdf.render("audit/explanations/explanation.typ", told, out)
    return HttpResponse(out.getvalue(), content_type="application/pdf", headers=headers)


def _read(actor: Actor, run_id: str, number: int) -> dict[str, Any]:
    told = records.content(run_id, number)
    note_read(actor, "explanation", stream=records.stream_of(run_id), seq=number)
    return told


def _subject(form: WhomForm, tags: Tags) -> str:
    if form.is_valid():
        try:
            check_subject(tags, key := checked_key(form.cleaned_data["name"]))
        except Invalid as refusal:
            form.add_error("name", str(refusal))
        else:
            return key
    return ""
