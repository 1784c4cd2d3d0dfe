"""The report as plain data. The page and the PDF draw it, and work nothing out themselves."""

from datetime import date, datetime

from django.conf import settings
from django.utils.module_loading import import_string
from django.utils.translation import gettext as _
from django.utils.translation import gettext_noop, ngettext

from audit.articles import ARTICLES
from audit.events import Event
from audit.reports import attention, charts, figures, gaps, monitoring, record, teams
from audit.reports.controls import CONTROLS, InForce, Said, day, link_to
from audit.reports.duties import Article, Duty, articles
from audit.reports.scope import Scope
from audit.values import Json

HEADLINE = ("runs", "asked", "decided", "incidents")
FIRST_GAPS = 5
CAVEAT = gettext_noop(
    "This is evidence for duties under Regulation (EU) 2024/1689, the AI Act. It does not "
    "establish that they are met, and it is not legal advice."
)
DATES = gettext_noop(
    "Of these articles only 50 concerns systems that are not high-risk, and an agent is not "
    "high-risk merely because it is one. The dates are those after Regulation (EU) 2026/1744. A "
    "high-risk system in service before its date is covered only after a significant change to "
    "its design, and one for public authorities by 2 August 2030 in any case."
)
COUNTED = (
    gettext_noop(
        "A figure counts events by their own time, in whole UTC days. A checkpoint can be opened "
        "in one period and decided in the next. Figures count entries, so erasure does not change "
        "them."
    ),
    gettext_noop(
        "Calls allowed automatically ran without a decision of their own, though a plan that a "
        "person approved may have covered them. An expiry is nobody's decision."
    ),
    gettext_noop(
        "Controls are those of the whole installation at the end of the period, and come from the "
        "log unless they are marked as Oversight's design. The record and the attestations are as "
        "they stand today: staff state them, and Oversight does not check them."
    ),
)
OF_FLOWS = gettext_noop(
    "Counted are the steps of %(flows)s and of every flow nested there, and the start and end of "
    "each run that reached one of them. Steps elsewhere in those runs are left out, such as a "
    "decision point that routed to them. Figures marked “whole installation” are not limited to "
    "flows."
)
OF_TEAMS = gettext_noop(
    "Teams are reviewers' groups at the end of the period. They are pooled until each row has at "
    "least %(least)s people. A member of two teams counts in both."
)


def period_of(scope: Scope) -> str:
    return (
        day(scope.since)
        if scope.since == scope.until
        else _("%(since)s to %(until)s") % {"since": day(scope.since), "until": day(scope.until)}
    )


def flows_of(scope: Scope) -> str:
    if not scope.flows:
        return _("All flows")
    words = ngettext("Flow %(names)s", "Flows %(names)s", len(scope.flows))
    return words % {"names": ", ".join(scope.flows)}


def attestation(added: Event) -> dict[str, Json]:
    return {
        **added.body,
        "seq": added.entry["seq"],
        "date": day(date.fromisoformat(added.body["date"])),
        "recorded": day(added.time),
        "link": link_to(added),
    }


def _ours_in_a_word(ours: set[bool | None]) -> str:
    if None in ours:
        return _("Not known")
    return _("In part") if len(ours) > 1 else _("Yes") if True in ours else _("No")


def build(counted: Json) -> dict[str, Json]:
    """`counted` comes from `tally.count`."""
    return _Builder(counted).document()


class _Builder:
    def __init__(self, counted: Json) -> None:
        self.counted, self.counts = counted, counted["counts"]
        self.scope = Scope.read(counted["scope"])
        self.state, self.record = InForce(self.scope), record.read()
        self.register = import_string(settings.REGISTER_SECTION)(self.scope)
        self.gaps = gaps.find(counted, self.state, self.record)
        self.gaps += [("9(2)", words) for words in self.register["gaps"]]
        self.controls = {
            name: [said.plain() for said in find(self.state)] for name, find in CONTROLS.items()
        }

    def document(self) -> dict[str, Json]:
        scope, made = self.scope, datetime.fromisoformat(self.counted["time"])
        distinct = [*dict.fromkeys(words for _where, words in self.gaps)]
        return {
            "period": period_of(scope),
            "flows": flows_of(scope),
            "made": f"{day(made)}, {made:%H:%M} UTC",
            "unfinished": made < scope.end,
            "caveat": _(CAVEAT),
            "dates": _(DATES),
            "counted": [_(OF_FLOWS) % {"flows": ", ".join(scope.flows)}, *map(_, COUNTED)]
            if scope.flows
            else [*map(_, COUNTED)],
            "seal": self.counted["seal"],
            "headline": [self._figure(key) for key in HEADLINE],
            "calls": charts.bars(_("People and automatic rules"), charts.CALLS, scope, self.counts),
            "gaps": distinct[:FIRST_GAPS],
            "more_gaps": len(distinct[FIRST_GAPS:]),
            "record": self._record(),
            "register": self.register,
            "articles": [self._article(article) for article in articles()],
            "policy": self.state.rules(),
        }

    def _figure(self, key: str) -> Json:
        return charts.listed(self.scope, key, self.counts[key])

    def _missing(self, paragraph: str) -> list[str]:
        return [words for where, words in self.gaps if where == paragraph]

    def _record(self) -> Json:
        changed = self.record.changed
        return {
            "system": self.record.values["name"],
            "rows": [
                [_(label), self.record.in_words(name) or _("Not stated")]
                for name, label in record.FIELDS.items()
            ],
            "changed": changed
            and Said(_("Last changed on %(day)s.") % {"day": day(changed.time)}, changed).plain(),
            "models": [self._model(name, number) for name, number in self.counted["models"]],
            "attestations": [attestation(each) for each in self.record.standing],
            "missing": self._missing(gaps.RECORD),
        }

    def _model(self, name: str, number: int) -> Json:
        label = _("%(model)s (not in the record)")
        if name.startswith(figures.STAND_IN):
            label = _("%(model)s (rules, not a model)")
        elif gaps.is_named(name, self.record):
            label = _("%(model)s (in the record)")
        return charts.figure(self.scope, f"{figures.MODEL}:{name}", label % {"model": name}, number)

    def _article(self, article: Article) -> Json:
        duties = [self._duty(duty) for duty in article.duties]
        ours = {duty.ours(self.record)[0] for duty in article.duties}
        drawn: dict[str, Json] = {"trend": None, "bars": None, "teams": None}
        if article.number == 14:
            drawn |= {
                "trend": charts.trend(self.scope, self.counted["trend"]),
                "teams": self._teams(),
            }
        if article.number == 72:
            drawn["bars"] = charts.bars(_("How runs ended"), charts.RUNS, self.scope, self.counts)
        return {
            "number": article.number,
            "title": _(ARTICLES[str(article.number)]),
            "applies": _(article.applies),
            "owed_by": duties[0]["owed_by"],
            "ours": _ours_in_a_word(ours),
            "missing": sum(len(duty["missing"]) for duty in duties),
            "duties": duties,
            **drawn,
        }

    def _teams(self) -> Json:
        def row(team: str, *numbers: int) -> Json:
            cells = [
                charts.figure(self.scope, f"{figures.TEAM}:{verdict}:{team}", _(label), number)
                for (verdict, label), number in zip(
                    figures.TEAM_VERDICTS.items(), numbers, strict=True
                )
            ]
            return {"name": team or _("Other reviewers"), "cells": cells}

        return {
            "rows": [row(*each) for each in self.counted["teams"]],
            "note": _(OF_TEAMS) % {"least": teams.MIN_MEMBERS},
        }

    def _duty(self, duty: Duty) -> Json:
        design = (
            [Said(_("By design: %(design)s") % {"design": _(duty.design)}).plain()]
            if duty.design
            else []
        )
        attested = (
            each for each in self.record.standing if each.body["paragraph"] == duty.paragraph
        )
        return {
            "paragraph": duty.paragraph,
            "title": _(duty.title),
            "duty": _(duty.duty),
            "owed_by": _(record.CHOICES["role"][duty.owed_by]),
            "owed": _("Owed by the provider.")
            if duty.owed_by == "provider"
            else _("Owed by the deployer."),
            "ours": duty.ours(self.record)[1],
            "controls": [
                *design,
                *(said for name in duty.controls for said in self.controls[name]),
            ],
            "figures": [self._figure(key) for key in duty.figures],
            "attestations": [attestation(each) for each in attested],
            "missing": self._missing(duty.paragraph),
            "cannot": _(duty.cannot),
            "tables": monitoring.tables(self.scope, self.counted, duty.paragraph),
            "attention": attention.section(self.scope, self.counted)
            if duty.paragraph == attention.PARAGRAPH
            else None,
        }
