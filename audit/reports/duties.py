"""The duties that the report goes through, and whether each is ours."""

from functools import cache
from pathlib import Path
from typing import Literal

import yaml
from django.utils.translation import gettext as _
from django.utils.translation import gettext_noop
from pydantic import BaseModel

from audit.reports.record import Record

HIGH_RISK_DATES = gettext_noop(
    "Applies from 2 December 2027 to Annex III systems, and from 2 August 2028 to Annex I products."
)


class Duty(BaseModel, frozen=True, extra="forbid"):
    paragraph: str
    title: str
    owed_by: Literal["provider", "deployer"]
    classes: tuple[str, ...] = ("annex_3", "annex_1")  # The risk classes that it concerns.
    duty: str
    design: str = ""  # What Oversight always does, whatever its settings.
    controls: tuple[str, ...] = ()
    figures: tuple[str, ...] = ()
    attest: str = ""
    cannot: str

    def ours(self, record: Record) -> tuple[bool | None, str]:
        """Yes, no or not known, and why."""
        role, risk_class = record.values["role"], record.values["risk_class"]
        if risk_class and risk_class not in self.classes:
            return False, _("Not ours, by the record's risk class: %(risk_class)s.") % {
                "risk_class": record.in_words("risk_class")
            }
        if role == "provider" != self.owed_by:
            return False, _("Not ours: the record says that we are the provider.")
        if role == "deployer" != self.owed_by:
            return False, _("Not ours: the record says that we are the deployer.")
        if role and (risk_class or "not_high" in self.classes):
            return True, _("Ours, by the record.")
        return None, _("The record does not say whether it is ours.")


class Article(BaseModel, frozen=True, extra="forbid"):
    number: int
    applies: str = HIGH_RISK_DATES
    duties: tuple[Duty, ...]


@cache
def articles() -> list[Article]:
    text = Path(__file__).with_name("duties.yaml").read_text("utf-8")
    return [Article(**each) for each in yaml.safe_load(text)]


def duties() -> dict[str, Duty]:
    return {duty.paragraph: duty for article in articles() for duty in article.duties}
