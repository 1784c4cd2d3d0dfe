"""The counts as charts and tables in the reader's language, for the page and for the report."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

from django.utils.translation import gettext as _

from approvals.attention import rules
from approvals.attention.breaks import BREAK
from approvals.attention.counting import ENOUGH, NEARLY_ALWAYS, PLACES, SECONDS
from approvals.attention.statistics import LEVEL, wilson
from approvals.attention.votes import APPROVED, EDITED, REJECTED
from audit.language import number
from audit.reports import charts, teams
from audit.reports.figures import QUICK
from audit.reports.scope import Scope
from audit.templatetags.ui import duration
from audit.values import Json

NONE = "\N{EN DASH}"


def build(scope: Scope, counted: Json) -> dict[str, Json]:
    """`counted` comes from `Counting.figures`."""
    everyone = counted["all"]
    headline = {
        _("Decisions"): number(everyone["decisions"]),
        _("Rejected"): percent(everyone[REJECTED], everyone["decisions"]),
        _("Edited"): percent(everyone[EDITED], everyone["decisions"]),
        _("Median time to decide"): _time(everyone["median"]),
    }
    drawn = [_by_kind(counted["kinds"]), _times(counted["seconds"]), *_drift(counted["stretches"])]
    return {
        "headline": [{"label": label, "shown": shown} for label, shown in headline.items()],
        "bars": drawn if everyone["decisions"] else [],
        "trends": _backlog(scope, counted),
        "rules": _rules(counted["rules"]),
        "teams": _teams(counted["teams"]),
        "drills": _drills(counted["drills"]),
    }


def by_person(rows: Iterable[tuple[str, Json]]) -> Json:
    return table(
        _("Attention by person"),
        [_("Person"), *_columns()],
        [[name, *_cells(votes)] for name, votes in rows],
        _("Nobody decided anything in this period."),
        _("An admin has turned these figures on. Looking at them is logged."),
    )


def percent(part: float, whole: float) -> str:
    return _("%(share)s%%") % {"share": number(100 * part / whole)} if whole else NONE


def _time(seconds: int | None) -> str:
    if seconds is None:
        return NONE
    return duration(seconds) if seconds else _("under 1 s")


def figure(label: str, size: float, shown: str, tone: str) -> Json:
    return {"label": label, "count": size, "shown": shown, "link": "", "tone": tone}


def _rate(what: str, part: int, whole: int, tone: str) -> Json:
    counts = {"what": what, "part": number(part), "whole": number(whole)}
    label = _("%(what)s (%(part)s of %(whole)s)") % counts
    return figure(label, 100 * part / whole if whole else 0, percent(part, whole), tone)


def _by_kind(kinds: Json) -> Json:
    labels = {
        ("plan", REJECTED): _("Plans rejected"),
        ("action", REJECTED): _("Actions rejected"),
        ("result", REJECTED): _("Results rejected"),
        ("plan", EDITED): _("Plans edited"),
        ("action", EDITED): _("Actions edited"),
        ("result", EDITED): _("Results edited"),
    }
    tones = {REJECTED: "bad", EDITED: "warn"}
    rows = [
        _rate(label, kinds[kind][outcome], kinds[kind]["decisions"], tones[outcome])
        for (kind, outcome), label in labels.items()
        if kind != "result" or kinds[kind]["decisions"]
    ]
    note = _("Each reviewer's vote counts. What was sent back counts as rejected.")
    return charts.bars_of(_("Plans against actions"), rows) | {"note": note}


def _times(counts: Sequence[int]) -> Json:
    labels = [_("Up to %(time)s") % {"time": duration(SECONDS[0])}]
    labels += [
        _("%(low)s to %(high)s") % {"low": duration(low), "high": duration(high)}
        for low, high in pairwise(SECONDS)
    ]
    labels.append(_("Over %(time)s") % {"time": duration(SECONDS[-1])})
    rows = [
        figure(label, count, number(count), "info")
        for label, count in zip(labels, counts, strict=True)
    ]
    note = _("From first seeing the request to deciding. Decisions through the API have no time.")
    return charts.bars_of(_("Time to decide"), rows) | {"note": note}


def _drift(stretches: Sequence[Json]) -> list[Json]:
    labels = [
        _("Decisions %(first)s to %(last)s") % {"first": before + 1, "last": last}
        for before, last in pairwise((0, *PLACES))
    ]
    labels.append(_("From decision %(first)s") % {"first": PLACES[-1] + 1})
    named = list(zip(labels, stretches, strict=True))
    rates = [
        _rate(label, each[REJECTED] + each[EDITED], each["decisions"], "bad")
        for label, each in named
    ]
    times = [
        figure(label, each["median"] or 0, _time(each["median"]), "info") for label, each in named
    ]
    sitting = _("A sitting is one reviewer's decisions without a pause of %(time)s.")
    falling = _("If both fall as a sitting goes on, attention may be fading.")
    return [
        charts.bars_of(_("Rejected or edited, through a sitting"), rates)
        | {"note": sitting % {"time": duration(BREAK)}},
        charts.bars_of(_("Median time, through a sitting"), times) | {"note": falling},
    ]


def _backlog(scope: Scope, counted: Json) -> list[Json]:
    series = [
        (_("Backlog"), _("Waiting at the end of the span"), counted["waiting"], "info"),
        (_("Expiries"), _("Expired with nobody deciding"), counted["expired"], "warn"),
    ]
    return [
        charts.trend_of(
            title,
            scope.slices()[: len(counts)],
            [[figure(label, count, number(count), tone)] for count in counts],
        )
        for title, label, counts, tone in series
        if counts
    ]


def table(title: str, head: list[str], rows: list[list[str]], empty: str, note: str) -> Json:
    return {"title": title, "head": head, "rows": rows, "empty": empty, "note": note}


def _rules(named: Sequence[Json]) -> Json:
    rows = [
        [
            rules.in_words(each["rule"], each["version"]),
            number(each["decisions"]),
            percent(each["fast"], each["decisions"]),
        ]
        for each in named
    ]
    note = _(
        "Named after at least %(enough)s decisions, of which %(share)s or more were approvals "
        "without an edit within %(time)s. Such a rule asks needlessly, or its requests go unread."
    ) % {"enough": ENOUGH, "share": percent(NEARLY_ALWAYS, 1), "time": duration(QUICK)}
    return table(
        _("Rules that are nearly always approved within seconds"),
        [_("Rule"), _("Decisions"), _("Approved within seconds")],
        rows,
        _("There is no such rule in this period."),
        note,
    )


def _columns() -> list[str]:
    return [_("Decisions"), _("Rejected"), _("Edited"), _("Median time")]


def _cells(votes: Json) -> list[str]:
    rates = (percent(votes[outcome], votes["decisions"]) for outcome in (REJECTED, EDITED))
    return [number(votes["decisions"]), *rates, _time(votes["median"])]


def _teams(found: Sequence[Json]) -> Json:
    return table(
        _("Attention by team"),
        [_("Team"), _("People"), *_columns()],
        [[team or _("Other reviewers"), number(size), *_cells(each)] for team, size, each in found],
        _("No team is large enough to be shown apart."),
        _("Teams are pooled until at least %(least)s people have decided in each row.")
        % {"least": teams.MIN_MEMBERS},
    )


def _drills(votes: Json) -> Json:
    decided, rows = votes["decisions"], []
    if decided:
        caught = decided - votes[APPROVED]
        low, high = (percent(end, 1) for end in wilson(caught, decided))
        interval = _("%(low)s to %(high)s") % {"low": low, "high": high}
        rows = [[number(decided), number(caught), percent(caught, decided), interval]]
    return table(
        _("Drills"),
        [_("Drills decided"), _("Caught"), _("Catch rate"), _("Confidence interval")],
        rows,
        _("No drill was decided in this period."),
        _(
            "A drill is caught if it is rejected, sent back or edited. The interval is Wilson's, "
            "at %(level)s. Drills count in no other figure."
        )
        % {"level": percent(LEVEL, 1)},
    )
