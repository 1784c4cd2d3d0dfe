"""A deploy's changes in an admin's words."""

from typing import NamedTuple

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, pgettext

from approvals.inbox.changes import Changed, between
from audit.templatetags.ui import BADGES
from audit.values import Json
from oversight.deploys.changes import Declared
from oversight.guards import DECIDE, EVERY_TOOL

_POINTS = {
    "before": gettext_lazy("before a call"),
    "after": gettext_lazy("after a call"),
    "before_finish": gettext_lazy("before a flow ends"),
}
_TARGETS = {EVERY_TOOL: gettext_lazy("every tool"), DECIDE: gettext_lazy("model calls")}


class Described(NamedTuple):
    kind: str
    name: str
    what: str  # Added, removed or changed.
    weaker: bool
    probabilistic: bool
    declared: dict[str, str]  # As it is now, or was until it was removed.
    rows: list[Changed]


def describe(change: dict[str, Json]) -> Described:
    kind, old, new = change["kind"], change["before"], change["after"]
    words = _guard if kind == "guard" else _tool
    return Described(
        kind,
        change["name"],
        "changed" if old and new else "added" if new else "removed",
        change["weaker"],
        (new or old).get("probabilistic", False),
        words(new or old),
        between(words(old), words(new)) if old and new else [],
    )


def _guard(declared: Declared) -> dict[str, str]:
    return {
        pgettext("when a guard runs", "Runs"): str(_POINTS[declared["point"]]),
        _("Watches"): ", ".join(str(_TARGETS.get(name, name)) for name in declared["targets"]),
        pgettext("in which flows", "Within"): ", ".join(declared["flows"]) or _("every flow"),
        _("Asks a model"): _("yes") if declared["probabilistic"] else _("no"),
        _("Version of its code"): declared["version"],
    }


def _tool(declared: Declared) -> dict[str, str]:
    chosen = [f"{flow} ({why})" for flow, why in sorted(declared.get("free_choice", {}).items())]
    return {
        _("Effect"): BADGES[declared["effect"]].lower(),
        _("Retried without asking"): _("yes") if declared["repeatable"] else _("no"),
        _("Repeats recognised by"): ", ".join(declared["once"]) or _("nothing"),
        _("An agent may choose it in"): "; ".join(chosen) or _("no flow"),
    }
