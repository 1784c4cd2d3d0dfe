"""The report as plain data. The page and the PDF draw it, and work nothing out themselves."""

from datetime import date, datetime

from audit.articles import ARTICLES
from audit.events import Event
from audit.reports import charts, figures, gaps, record, teams
from audit.reports.controls import CONTROLS, InForce, Said, day, link_to
from audit.reports.duties import Article, Duty, articles
from audit.reports.scope import Scope
from audit.values import Json

HEADLINE = ("runs", "asked", "decided", "incidents")
FIRST_GAPS = 5
CAVEAT = (
    "This is evidence for duties under Regulation (EU) 2024/1689, the AI Act. It does not "
    "establish that they are met, and it is not legal advice."
)
DATES = (
    "Of these articles only 50 concerns systems that are not high-risk, and an agent is not "
    "high-risk merely because it is one. The dates are those after Regulation (EU) 2026/1744. A "
    "high-risk system in service before its date is covered only after a significant change to its "
    "design, and one for public authorities by 2 August 2030 in any case."
)
COUNTED = (
    "A figure counts events by their own time, in whole UTC days. A checkpoint can be opened in "
    "one period and decided in the next. Figures count entries, so erasure does not change them.",
    "Calls allowed automatically ran without a decision of their own, though a plan that a person "
    "approved may have covered them. An expiry is nobody's decision.",
    "Controls are those of the whole installation at the end of the period, and come from the log "
    "unless they are marked as Oversight's design. The record and the attestations are as they "
    "stand today: staff state them, and Oversight does not check them.",
)
OF_FLOWS = (
    "Counted are the steps of {} and of every flow nested there, and the start and end of each run "
    "that reached one of them. Steps elsewhere in those runs are left out, such as a decision "
    "point that routed to them. Figures marked “whole installation” are not limited to flows."
)
OF_TEAMS = (
    f"Teams are reviewers' groups at the end of the period. They are pooled until each row has "
    f"at least {teams.MIN_MEMBERS} people. A member of two teams counts in both."
)


def period_of(scope: Scope) -> str:
    return (
        day(scope.since)
        if scope.since == scope.until
        else f"{day(scope.since)} to {day(scope.until)}"
    )


def flows_of(scope: Scope) -> str:
    if not scope.flows:
        return "All flows"
    return f"{'Flows' if scope.flows[1:] else 'Flow'} {', '.join(scope.flows)}"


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
        return "Not known"
    return "In part" if len(ours) > 1 else "Yes" if True in ours else "No"


def build(counted: Json) -> dict[str, Json]:
    """`counted` comes from `tally.count`."""
    return _Builder(counted).document()


class _Builder:
    def __init__(self, counted: Json) -> None:
        self.counted, self.counts = counted, counted["counts"]
        self.scope = Scope.read(counted["scope"])
        self.state, self.record = InForce(self.scope), record.read()
        self.gaps = gaps.find(counted, self.state, self.record)
        self.controls = {
            name: [said.plain() for said in find(self.state)] for name, find in CONTROLS.items()
        }

    def document(self) -> dict[str, Json]:
        scope, made = self.scope, datetime.fromisoformat(self.counted["time"])
        distinct = [*dict.fromkeys(words for _, words in self.gaps)]
        return {
            "period": period_of(scope),
            "flows": flows_of(scope),
            "made": f"{day(made)}, {made:%H:%M} UTC",
            "unfinished": made < scope.end,
            "caveat": CAVEAT,
            "dates": DATES,
            "counted": [OF_FLOWS.format(", ".join(scope.flows)), *COUNTED]
            if scope.flows
            else [*COUNTED],
            "seal": self.counted["seal"],
            "headline": [self._figure(key) for key in HEADLINE],
            "calls": charts.bars("People and automatic rules", charts.CALLS, scope, self.counts),
            "gaps": distinct[:FIRST_GAPS],
            "more_gaps": len(distinct[FIRST_GAPS:]),
            "record": self._record(),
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
                [label, self.record.in_words(name) or "Not stated"]
                for name, label in record.FIELDS.items()
            ],
            "changed": changed and Said(f"Last changed on {day(changed.time)}.", changed).plain(),
            "models": [self._model(name, number) for name, number in self.counted["models"]],
            "attestations": [attestation(each) for each in self.record.standing],
            "missing": self._missing(gaps.RECORD),
        }

    def _model(self, name: str, number: int) -> Json:
        note = "in the record" if gaps.is_named(name, self.record) else "not in the record"
        if name.startswith(figures.STAND_IN):
            note = "rules, not a model"
        return charts.figure(self.scope, f"{figures.MODEL}:{name}", f"{name} ({note})", number)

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
            drawn["bars"] = charts.bars("How runs ended", charts.RUNS, self.scope, self.counts)
        return {
            "number": article.number,
            "title": ARTICLES[str(article.number)],
            "applies": article.applies,
            "owed_by": duties[0]["owed_by"],
            "ours": _ours_in_a_word(ours),
            "missing": sum(len(duty["missing"]) for duty in duties),
            "duties": duties,
            **drawn,
        }

    def _teams(self) -> Json:
        def row(team: str, *numbers: int) -> Json:
            cells = [
                charts.figure(self.scope, f"{figures.TEAM}:{verdict}:{team}", label, number)
                for (verdict, label), number in zip(
                    figures.TEAM_VERDICTS.items(), numbers, strict=True
                )
            ]
            return {"name": team or "Other reviewers", "cells": cells}

        return {"rows": [row(*each) for each in self.counted["teams"]], "note": OF_TEAMS}

    def _duty(self, duty: Duty) -> Json:
        design = [Said(f"By design: {duty.design}").plain()] if duty.design else []
        attested = (
            each for each in self.record.standing if each.body["paragraph"] == duty.paragraph
        )
        return {
            "paragraph": duty.paragraph,
            "title": duty.title,
            "duty": duty.duty,
            "owed_by": duty.owed_by.capitalize(),
            "ours": duty.ours(self.record)[1],
            "controls": [
                *design,
                *(said for name in duty.controls for said in self.controls[name]),
            ],
            "figures": [self._figure(key) for key in duty.figures],
            "attestations": [attestation(each) for each in attested],
            "missing": self._missing(duty.paragraph),
            "cannot": duty.cannot,
        }
