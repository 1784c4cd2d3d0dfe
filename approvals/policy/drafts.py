"""Each admin's own draft of a layer. Nothing that anyone else did meanwhile is overwritten."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from typing import Any

import orjson
from django.contrib.humanize.templatetags.humanize import intcomma
from django.db import transaction
from django.utils.translation import gettext as _

from approvals.models import Draft
from approvals.policy import versions
from approvals.policy.merging import Merged, merge
from approvals.policy.parse import MAX_CHARACTERS
from approvals.policy.versions import STREAM, tidy
from audit import log
from audit.access import Actor, Role
from audit.errors import Invalid, Stale, TooLarge
from audit.events import event


class Clashed(Stale):
    """A text was not saved, because the same part of the draft changed in another place."""

    def __init__(self, current: str, merged: Merged) -> None:
        super().__init__(_("Not saved: the same part was changed elsewhere while you were typing."))
        self.current, self.merged = current, merged


def digest(*texts: str) -> str:
    return sha256(orjson.dumps(texts)).hexdigest()


def fingerprint(draft: Draft) -> str:
    """Names exactly what a page showed: the draft, and the layer that it would replace."""
    return digest(draft.layer, versions.in_force(draft.layer), draft.text)


def saved(draft: Draft) -> bool:
    return not draft._state.adding


def behind(draft: Draft) -> bool:
    return draft.base != versions.in_force(draft.layer)


def merged(draft: Draft, keep_mine: bool = True) -> Merged:
    return merge(draft.base, versions.in_force(draft.layer), draft.text, keep_mine)


@contextmanager
def held(by: Actor, layer: str) -> Iterator[Draft]:
    """The admin's draft, or an unsaved one that equals the layer. Meanwhile neither changes."""
    by.require(Role.ADMIN)
    versions.require_editable(layer)
    versions.require_layer(layer)
    with transaction.atomic():
        log.lock(STREAM)  # Whoever publishes or changes a draft appends to this stream.
        text = versions.in_force(layer)
        found = Draft.objects.filter(author=by.id, layer=layer).first()
        draft = found or Draft(author=by.id, layer=layer, text=text, base=text)
        if not draft.proposed:  # A proposal is bound to its text.
            _catch_up(draft)
        yield draft


def of(by: Actor, layer: str) -> Draft:
    with held(by, layer) as draft:
        return draft


def edit(by: Actor, layer: str, change: Callable[[str], str]) -> Draft:
    """Applies `change` to the draft's text as it is now."""
    with held(by, layer) as draft:
        _store(by, draft, change(draft.text))
    return draft


def save(by: Actor, layer: str, text: str, started_from: str) -> Draft:
    """Saves a text, valid or not, that was typed over `started_from`."""
    _require_storable(text)

    def change(current: str) -> str:
        result = merge(tidy(started_from), current, tidy(text))
        if result.clashes:
            raise Clashed(current, result)
        return result.text

    return edit(by, layer, change)


def restore(by: Actor, version: int) -> Draft:
    """Begins a roll back: a draft with the text of an earlier version."""
    body = versions.published(version).body
    text = tidy(body["text"])
    with held(by, body["layer"]) as draft:
        if saved(draft) and draft.text != text:
            raise Stale(_("Rolling back would replace your draft. Publish or discard that first."))
        draft.reason = _("Roll back to version %(version)s.") % {
            "version": version
        }  # Offered as the admin's own words.
        _store(by, draft, text)
    return draft


def resolve(by: Actor, layer: str, seen: str, keep_mine: bool) -> None:
    """Settles where the draft clashes with what was published meanwhile."""
    with held(by, layer) as draft:
        require_seen(draft, seen)
        text = merged(draft, keep_mine).text
        _withdraw(by, draft)
        draft.base, draft.text = versions.in_force(layer), text
        _keep(draft)
        note(by, draft, "policy.drafted")


def discard(by: Actor, layer: str, seen: str) -> None:
    with held(by, layer) as draft:
        if saved(draft):
            require_seen(draft, seen)
            _withdraw(by, draft)
            note(by, draft, "policy.discarded")
            draft.delete()


def withdraw(by: Actor, layer: str) -> None:
    """Takes a proposal back. The draft stays."""
    with held(by, layer) as draft:
        if not draft.proposed:
            raise Stale(_("This change is not waiting for a second admin any more."))
        _withdraw(by, draft)
        draft.save()


def require_seen(draft: Draft, seen: str) -> None:
    if seen != fingerprint(draft):
        raise Stale(
            _("Your draft or the layer has changed since this page was opened. Look again.")
        )


def note(by: Actor, draft: Draft, type: str, **body: Any) -> None:
    named = {"layer": draft.layer, "draft": draft.id, "digest": digest(draft.text)}
    log.record(STREAM, event(type, named | body, by.id))


def _store(by: Actor, draft: Draft, text: str) -> None:
    if text == draft.text:
        return
    _require_storable(text)
    _withdraw(by, draft)
    draft.text = text
    note(by, draft, "policy.drafted")
    _keep(draft)
    _catch_up(draft)


def _catch_up(draft: Draft) -> None:
    if saved(draft) and behind(draft) and not (result := merged(draft)).clashes:
        draft.base, draft.text = versions.in_force(draft.layer), result.text
        _keep(draft)


def _keep(draft: Draft) -> None:
    """A draft that changes nothing is no draft."""
    if draft.text != versions.in_force(draft.layer):
        draft.save()
    else:
        Draft.objects.filter(id=draft.id).delete()
        draft.base, draft._state.adding = draft.text, True


def _withdraw(by: Actor, draft: Draft) -> None:
    if draft.proposed:
        draft.proposed = None
        note(by, draft, "policy.withdrawn")


def _require_storable(text: str) -> None:
    if len(text) > MAX_CHARACTERS:
        raise TooLarge(
            _("A policy may have at most %(most)s characters.") % {"most": intcomma(MAX_CHARACTERS)}
        )
    if "\0" in text:
        raise Invalid(_("A policy cannot hold a NUL character. Is this text in UTF-8?"))
