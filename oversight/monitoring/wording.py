"""Figures, changes and proposals in the reader's language, for the page and for the report."""

from datetime import datetime
from typing import NamedTuple

from django.urls import reverse
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext

from approvals.attention.section import percent
from approvals.attention.statistics import wilson
from approvals.policy.sentences import sentence
from approvals.words import Dial
from audit.language import number, written
from audit.reports.controls import day
from audit.reports.figures import QUICK
from audit.templatetags.ui import cost, duration
from audit.values import Json
from oversight.monitoring import corrections, dial, facts, incidents
from oversight.monitoring.changes import FEWEST
from oversight.monitoring.models import Change, Proposal
from oversight.runs.costs import at_least
from oversight.steering.profiles import SETTINGS

MEASURES = {
    "share": gettext_lazy("Share of runs"),
    "asked": gettext_lazy("Needed a person"),
    "rejections": gettext_lazy("Runs with a rejection"),
    "denials": gettext_lazy("Runs with a denial"),
    "failures": gettext_lazy("Runs with a failure"),
    "retries": gettext_lazy("Runs with a retry"),
    "cost": gettext_lazy("Median cost"),
    "latency": gettext_lazy("Median latency"),
}
_CHANGED = {
    facts.MODEL: gettext_lazy("The model of %(flow)s went from %(before)s to %(after)s."),
    facts.GUIDANCE: gettext_lazy("The guidance of %(flow)s changed."),
    facts.CODE: gettext_lazy("The code or prompts of %(flow)s changed."),
    facts.POLICY: gettext_lazy("The policy went from version %(before)s to %(after)s."),
}
_EDITS = {
    "lowered": gettext_lazy("Reviewers keep lowering %(argument)s of %(tool)s."),
    "raised": gettext_lazy("Reviewers keep raising %(argument)s of %(tool)s."),
    "changed": gettext_lazy("Reviewers keep changing %(argument)s of %(tool)s."),
}


class Shown(NamedTuple):
    id: str
    kind: str
    title: str
    evidence: list[str]
    link: str


def path(name: str) -> str:
    return name.replace("/", " → ") or _("No nested flow")


def effort_labels() -> list[str]:
    latencies = [_("Median latency"), _("95th percentile")]
    return [_("Needed a person"), _("Retries"), _("Cost per run"), *latencies]


def effort(row: Json) -> list[str]:
    """`row` comes from `sums.by_flow`."""
    counts = row["counts"]
    return [
        percent(counts.get("asked", 0), counts["runs"]),
        number(counts.get("retries", 0)),
        spent(round(counts.get("cost", 0) / counts["runs"]), counts.get("unpriced", 0)),
        *(duration(row[name] / 1000) for name in ("median", "slow")),
    ]


def spent(known: int, unpriced: int) -> str:
    return at_least(known) if unpriced else cost(known)


def change(found: Change) -> dict[str, Json]:
    if found.drift or found.after >= FEWEST:
        counts = {"before": number(found.before), "after": number(found.after)}
        standing = _("Compared: %(before)s runs before it and %(after)s after it.") % counts
    else:
        standing = _("Too few runs have ended since then to compare.")
    return {
        "flow": found.flow,
        "time": written(found.time, "j M Y, H:i e"),
        "what": " ".join(dict.fromkeys(_CHANGED[each["kind"]] % each for each in found.what)),
        "standing": standing,
        "steady": found.after >= FEWEST and not found.drift,
        "drift": [_drift(each) for each in found.drift],
    }


def _drift(moved: Json) -> list[str]:
    def shown(value: float) -> str:
        if moved["measure"] == "latency":
            return duration(value / 1000)
        return cost(int(value)) if moved["measure"] == "cost" else percent(value, 1)

    where = _("All paths") if moved["path"] is None else path(moved["path"])
    return [f"{where}: {MEASURES[moved['measure']]}", shown(moved["before"]), shown(moved["after"])]


def proposal(made: Proposal) -> Shown:
    found, named = made.evidence, {"flow": made.flow}
    if made.kind == incidents.RULE:
        title = _("Add a rule for %(tool)s after an incident") % found
        evidence = [_how_it_ran(found), sentence(incidents.rule_of(made.flow, found))]
        link = reverse("incident", args=[found["incident"]])
    elif made.kind == corrections.GUIDANCE:
        title, evidence = _("Give %(flow)s more guidance") % named, correction(found)
        link = reverse("monitoring-guidance", args=[made.id])
    else:
        named["setting"] = str(SETTINGS[Dial(found["to"])].label)
        title = {
            dial.OPEN: _("Open the dial of %(flow)s to “%(setting)s”"),
            dial.CLOSE: _("Close the dial of %(flow)s to “%(setting)s”"),
            dial.UNREAD: _("Too little evidence to open the dial of %(flow)s"),
        }[made.kind] % named
        evidence = _decisions(found, made.kind)
        link = reverse("attention")
        if made.kind != dial.UNREAD:
            link = f"{reverse('flow', args=[made.flow])}#dial"
    return Shown(made.id, made.kind, title, evidence, link)


def correction(found: Json) -> list[str]:
    what = _("Reviewers keep giving much the same reason.")
    if found["edit"]:
        tool, argument, direction = found["edit"]
        what = _EDITS[direction] % {"tool": tool, "argument": argument}
    seen = ngettext("It happened in %(runs)s run.", "It happened in %(runs)s runs.", found["runs"])
    return [what, seen % found]


def _how_it_ran(found: Json) -> str:
    if found["approved"]:
        return _("The call was approved, so the rule asks one more person.")
    return _("The call ran without a decision of its own.")


def _decisions(found: Json, kind: str) -> list[str]:
    unread = 0 if kind == dial.CLOSE else found["unread"]
    counted, said = found["all"] - unread, []
    if counted:
        low, high = (percent(end, 1) for end in wilson(found["objected"], counted))
        since = day(datetime.fromisoformat(found["since"]))
        figures = {"objected": number(found["objected"]), "counted": number(counted)}
        words = _(
            "Since %(since)s, reviewers rejected or edited %(objected)s of %(counted)s requests "
            "(confidence interval %(low)s to %(high)s)."
        )
        said.append(words % (figures | {"since": since, "low": low, "high": high}))
    if unread:
        words = _("Approvals left out, as given within %(time)s or with no time measured: %(n)s.")
        said.append(words % {"time": duration(QUICK), "n": number(unread)})
    return said
