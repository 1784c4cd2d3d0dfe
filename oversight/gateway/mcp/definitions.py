"""The definitions that MCP servers give of their tools, and the effects that admins confirm.

A confirmation holds for one exact definition. The definition itself is in the log.
"""

from dataclasses import replace
from hashlib import sha256

from django.db import transaction
from django.db.models import F
from django.utils.translation import gettext as _

from approvals.models import Definition, LastListed
from approvals.words import Effect
from audit import log
from audit.access import Actor, Role
from audit.errors import Invalid, NotFound
from audit.events import event
from audit.language import gettext_noop
from audit.values import Json, canonical, plain
from oversight.gateway.calls import OutsideCall
from oversight.previews import Preview, Row

STREAM = "definitions"
PREFIX = "mcp__"
MAX_BYTES = 100_000
MAX_UNCONFIRMED = 2000  # From one user.
_CHANGED = gettext_noop(
    "The MCP server has changed this tool's definition, and no admin has confirmed it."
)


def see(actor: Actor, tool: str, content: dict[str, Json] | None) -> Definition | None:
    """Notes what this user's server says of the tool now. None if that cannot be recorded."""
    actor.require(Role.AGENT)
    as_json = canonical(plain(content))
    found = None
    if content is not None and len(as_json) <= MAX_BYTES:
        digest = sha256(as_json).hexdigest()
        found = Definition.objects.filter(tool=tool, digest=digest).first()
        found = found or _record(actor, tool, digest, content)
    known = found or Definition.objects.filter(tool=tool).exists()
    if (
        known
        and not LastListed.objects.filter(actor=actor.id, tool=tool, definition=found).exists()
    ):
        LastListed.objects.update_or_create(
            actor=actor.id, tool=tool, defaults={"definition": found}
        )
    return found


def _record(actor: Actor, tool: str, digest: str, content: Json) -> Definition | None:
    with transaction.atomic():
        log.lock(STREAM)
        if found := Definition.objects.filter(tool=tool, digest=digest).first():
            return found
        if Definition.objects.filter(actor=actor.id, effect="").count() >= MAX_UNCONFIRMED:
            return None
        head = log.record(
            STREAM, event("definition.seen", {"definition": content}, actor.id, tool=tool)
        )
        return Definition.objects.create(seq=head.seq, tool=tool, digest=digest, actor=actor.id)


def get(seq: int) -> Definition:
    if not (found := Definition.objects.filter(seq=seq).first()):
        raise NotFound(_("There is no such definition."))
    return found


def confirm(by: Actor, seq: int, effect: str) -> None:
    """An empty effect withdraws the confirmation."""
    by.require(Role.ADMIN)
    if effect not in ("", *Effect):
        raise Invalid(_("Choose an effect."))
    with transaction.atomic():
        log.lock(STREAM)
        found = get(seq)
        if found.effect != effect:
            type = "definition.confirmed" if effect else "definition.withdrawn"
            about = {"tool": found.tool, "definition": seq, "effect": effect or None}
            head = log.record(STREAM, event(type, {}, by.id, **about))
            Definition.objects.filter(seq=seq).update(
                effect=effect, confirmed=head.seq if effect else None
            )


def content_of(found: Definition | None) -> dict[str, Json]:
    return log.read(STREAM, found.seq, found.seq)[0].body.get("definition", {}) if found else {}


def departs_from(tool: str, found: Definition | None) -> Definition | None:
    """For an unconfirmed definition: the one confirmed last, or else the one seen first."""
    if found and found.effect:
        return None
    known = Definition.objects.filter(tool=tool)
    earlier = known.order_by(F("confirmed").desc(nulls_last=True), "seq").first()
    return None if earlier == found else earlier


def differences(before: Definition, after: Definition | None) -> list[Row]:
    old, new = content_of(before), content_of(after)
    keys = [key for key in old | new if canonical(old.get(key)) != canonical(new.get(key))]
    return [Row(key, old.get(key), new.get(key)) for key in keys]


def hinted(content: dict[str, Json]) -> Effect:
    """What the annotations claim, with MCP's defaults. No verdict depends on it."""
    match content.get("annotations"):
        case {"readOnlyHint": True}:
            return Effect.READ
        case {"destructiveHint": False, "openWorldHint": False}:
            return Effect.REVERSIBLE
    return Effect.IRREVERSIBLE


def as_defined(call: OutsideCall, found: Definition | None) -> OutsideCall:
    if found and found.effect:
        return replace(call, effect=Effect(found.effect))
    if earlier := departs_from(call.tool, found):
        preview = Preview(call.tool, differences(earlier, found))
        return replace(call, preview=preview, asks={"definition": _CHANGED})
    return call


def as_last_listed(actor: Actor, call: OutsideCall) -> OutsideCall:
    """For a hook, which knows no definition: it goes by what the same user's proxy has seen."""
    listed = LastListed.objects.filter(actor=actor.id, tool=call.tool).select_related("definition")
    last = listed.first() if call.tool.startswith(PREFIX) else None
    return as_defined(call, last.definition) if last else call
