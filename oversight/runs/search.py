"""The search box of the Runs page.

What is typed may name a person, and addresses end up in proxies' logs. So it is posted, and
travels on encrypted for the one who typed it.
"""

from base64 import urlsafe_b64encode
from typing import Any

from cryptography.fernet import Fernet, InvalidToken
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from approvals import search
from approvals.models import Run
from audit.access import PEOPLE, Actor, role_required
from audit.errors import Invalid
from audit.key_files import keyed_hash


@role_required(*PEOPLE)
@require_POST
def submit(request: HttpRequest, actor: Actor) -> HttpResponse:
    query = {n: text for n, text in request.GET.items() if n not in ("find", "after", "before")}
    # One character more than the limit is enough to be refused on the page.
    if text := request.POST.get("words", "").strip()[: search.MAX_TEXT + 1]:
        query["find"] = _cipher(actor).encrypt(text.encode()).decode()
    return redirect(reverse("runs", query=query))


class Search:
    def __init__(self, actor: Actor, query: Any) -> None:
        self.text = self.fault = ""
        if not (token := query.get("find")):
            return
        try:
            self.text = _cipher(actor).decrypt(token.encode()).decode()
            search.checked_words(self.text)
        except InvalidToken:
            self.fault = _("A search opens only for the person who typed it. Type it again.")
        except Invalid as refusal:
            self.fault = str(refusal)

    def narrow(self, runs: QuerySet[Run]) -> QuerySet[Run]:
        if self.fault:
            return runs.none()
        return search.matching(runs, self.text) if self.text else runs


def _cipher(actor: Actor) -> Fernet:
    return Fernet(urlsafe_b64encode(bytes.fromhex(keyed_hash("search address", actor.id))))
