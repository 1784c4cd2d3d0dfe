"""Answers a decision point with the author's own rules, when no model is named."""

from collections.abc import Callable
from dataclasses import replace

from approvals.words import STAND_IN
from oversight.providers.base import Question, Reply


class StandIn:
    provider = STAND_IN

    def __init__(self, name: str, rules: Callable[[Question], Reply]) -> None:
        self.name, self._rules = name, rules

    def answer(self, question: Question) -> Reply:
        return replace(self._rules(question), model=f"{self.name} (rule-based stand-in)")
