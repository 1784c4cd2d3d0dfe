"""The paragraphs of the EU AI Act that events can be evidence for, in our own short words."""

from functools import lru_cache

from django.utils.translation import gettext_noop

from audit.types import TYPES

ARTICLES = {
    "9": gettext_noop("Risk management"),
    "12": gettext_noop("Record-keeping"),
    "13": gettext_noop("Information for deployers"),
    "14": gettext_noop("Human oversight"),
    "15": gettext_noop("Accuracy, robustness and cybersecurity"),
    "19": gettext_noop("Keeping the logs"),
    "26": gettext_noop("Deployers' duties"),
    "50": gettext_noop("Transparency"),
    "72": gettext_noop("Post-market monitoring"),
    "73": gettext_noop("Serious incidents"),
    "86": gettext_noop("Right to an explanation"),
}
PARAGRAPHS = {
    "9(2)": gettext_noop("Risks are managed continuously"),
    "9(5)": gettext_noop("Remaining risks are judged"),
    "9(6)": gettext_noop("The system is tested"),
    "12(1)": gettext_noop("Events are recorded automatically"),
    "12(2)": gettext_noop("Risks and modifications can be traced"),
    "13(3)(d)": gettext_noop("Instructions describe the oversight"),
    "13(3)(f)": gettext_noop("Instructions describe the logs"),
    "14(1)": gettext_noop("People oversee the system in use"),
    "14(2)": gettext_noop("Oversight prevents or lessens risks"),
    "14(3)": gettext_noop("Measures fit risk and autonomy"),
    "14(4)(a)": gettext_noop("Overseers monitor and notice anomalies"),
    "14(4)(b)": gettext_noop("Overseers stay aware of automation bias"),
    "14(4)(c)": gettext_noop("Overseers can interpret the output"),
    "14(4)(d)": gettext_noop("Overseers can decline, override or reverse"),
    "14(4)(e)": gettext_noop("Overseers can intervene or stop"),
    "15(1)": gettext_noop("Performance is consistent"),
    "15(4)": gettext_noop("The system withstands faults"),
    "15(5)": gettext_noop("The system resists manipulation"),
    "19(1)": gettext_noop("The provider keeps the logs"),
    "19(2)": gettext_noop("Financial institutions file the logs"),
    "26(1)": gettext_noop("Use follows the instructions"),
    "26(2)": gettext_noop("Overseers are assigned and authorised"),
    "26(5)": gettext_noop("Use is monitored, and suspended on risk"),
    "26(6)": gettext_noop("The deployer keeps the logs"),
    "26(7)": gettext_noop("Workers are informed"),
    "26(11)": gettext_noop("Affected people are informed"),
    "50(1)": gettext_noop("People are told that it is an AI"),
    "72(1)": gettext_noop("A monitoring system is documented"),
    "72(2)": gettext_noop("Performance data is collected"),
    "72(3)": gettext_noop("Monitoring follows a plan"),
    "73(1)": gettext_noop("Serious incidents are reported"),
    "73(2)": gettext_noop("Reports are made within 15 days"),
    "73(3)": gettext_noop("The widest incidents are reported within 2 days"),
    "73(4)": gettext_noop("A death is reported within 10 days"),
    "73(5)": gettext_noop("A first report may be incomplete"),
    "73(6)": gettext_noop("Incidents are investigated and corrected"),
    "86(1)": gettext_noop("Decisions can be explained"),
}


def within(paragraph: str, part: str) -> bool:
    """`part` is an article, a paragraph or a point: 14(4)(d) is within 14 and 14(4), not 1."""
    return paragraph == part or paragraph.startswith(f"{part}(")


@lru_cache  # The log's filter bar asks for each article and paragraph.
def types_for(part: str) -> list[str]:
    return [name for name, each in TYPES.items() if any(within(p, part) for p in each.paragraphs)]


def paragraphs_of(type: str) -> tuple[str, ...]:
    """None for a type that a later version wrote."""
    return TYPES[type].paragraphs if type in TYPES else ()


def articles_of(type: str) -> list[int]:
    return sorted({int(paragraph.partition("(")[0]) for paragraph in paragraphs_of(type)})
