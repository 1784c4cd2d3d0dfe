"""Publishing a policy, and reading its history back from the log."""

import re
from typing import Any

import orjson
from django.db.models import Q, QuerySet
from django.utils.translation import gettext as _

from approvals import control, outside
from approvals.policy.parse import parse
from approvals.policy.rules import MANAGED, ORGANISATION, flow_layer
from audit import log
from audit.access import Actor, Role, operator
from audit.errors import Forbidden, NotFound
from audit.events import Event, event
from audit.models import Entry

STREAM = "policy"
EMPTY = "rules: []\n"


def publish(by: Actor, text: str, reason: str, layer: str = ORGANISATION) -> int:
    """Puts the text in force as one layer, and returns the policy's new version.

    Asks no second admin, so pages go through `approvals.policy.publishing` instead.
    """
    by.require(Role.ADMIN)
    if by != operator:
        require_editable(layer)
    parse(text, layer)
    with control.changing() as state:
        return put(state, by.id, layer, text, reason)


def put(state: dict[str, Any], by: str, layer: str, text: str, reason: str, **more: str) -> int:
    """For use inside `control.changing()`, with a text that has been parsed."""
    version: int = state.get("version", 0) + 1
    state["version"] = version
    state.setdefault("layers", {})[layer] = text
    body = {"layer": layer, "text": text, "reason": reason, **more}
    log.record(STREAM, event("policy.published", body, by, versions={"policy": version}))
    return version


def tidy(text: str) -> str:
    """Without what browsers and editors change on their own, so that it shows as no difference."""
    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
    return text if text.endswith("\n") else f"{text}\n"


def in_force(layer: str) -> str:
    return tidy(control.current().layers.get(layer, EMPTY))


def layers() -> list[str]:
    """From the highest down. A flow that is no longer loaded keeps its layer."""
    flows = {*map(flow_layer, outside.with_flows()), *control.current().layers}
    flows -= {MANAGED, ORGANISATION}
    return [MANAGED, ORGANISATION, *sorted(flows)]


def require_layer(layer: str) -> None:
    if layer not in layers():
        raise NotFound(_("The policy has no layer %(layer)s.") % {"layer": repr(layer[:100])})


def require_editable(layer: str) -> None:
    if layer == MANAGED:
        raise Forbidden(
            _("The managed layer comes from a file, which only the operator can change.")
        )


def history(layer: str | None = None) -> QuerySet[Entry]:
    found = Entry.objects.with_bodies().filter(stream=STREAM, type="policy.published")
    if layer is None:
        return found
    # A body is stored as the bytes that were hashed, and `put` writes the layer first.
    opening = orjson.dumps({"layer": layer}).decode().removesuffix("}")
    return found.filter(Q(body__startswith=opening))


def published(version: int) -> Event:
    found = history().filter(line__contains=f'"versions":{{"policy":{version}}}').first()
    if found is None:
        raise NotFound(_("The policy has no version %(version)s.") % {"version": version})
    return found.event()


def latest(layer: str, before: Event | None = None) -> Event | None:
    found = history(layer).filter(seq__lt=before.entry["seq"]) if before else history(layer)
    entry = found.order_by("-seq").first()
    return entry.event() if entry else None
