"""Answers a decision point with the author's own rules, when no model is named."""

from collections.abc import Callable

from approvals.words import STAND_IN
from audit.values import Json, canonical
from oversight.providers.base import Question, Reply


class StandIn:
    provider = STAND_IN

    def __init__(self, name: str, rules: Callable[[], Json]) -> None:
        self.name, self._rules = name, rules

    def answer(self, question: Question) -> Reply:
        return Reply(canonical(self._rules()).decode(), model=f"{self.name} (rule-based stand-in)")
