"""The paragraphs of the EU AI Act that events can be evidence for, in our own short words."""

from audit.types import TYPES

ARTICLES = {
    "9": "Risk management",
    "12": "Record-keeping",
    "13": "Information for deployers",
    "14": "Human oversight",
    "15": "Accuracy, robustness and cybersecurity",
    "19": "Keeping the logs",
    "26": "Deployers' duties",
    "50": "Transparency",
    "72": "Post-market monitoring",
    "73": "Serious incidents",
    "86": "Right to an explanation",
}
PARAGRAPHS = {
    "9(2)": "Risks are managed continuously",
    "9(5)": "Remaining risks are judged",
    "9(6)": "The system is tested",
    "12(1)": "Events are recorded automatically",
    "12(2)": "Risks and modifications can be traced",
    "13(3)(d)": "Instructions describe the oversight",
    "13(3)(f)": "Instructions describe the logs",
    "14(1)": "People oversee the system in use",
    "14(2)": "Oversight prevents or lessens risks",
    "14(3)": "Measures fit risk and autonomy",
    "14(4)(a)": "Overseers monitor and notice anomalies",
    "14(4)(b)": "Overseers stay aware of automation bias",
    "14(4)(c)": "Overseers can interpret the output",
    "14(4)(d)": "Overseers can decline, override or reverse",
    "14(4)(e)": "Overseers can intervene or stop",
    "15(1)": "Performance is consistent",
    "15(4)": "The system withstands faults",
    "15(5)": "The system resists manipulation",
    "19(1)": "The provider keeps the logs",
    "19(2)": "Financial institutions file the logs",
    "26(1)": "Use follows the instructions",
    "26(2)": "Overseers are assigned and authorised",
    "26(5)": "Use is monitored, and suspended on risk",
    "26(6)": "The deployer keeps the logs",
    "26(7)": "Workers are informed",
    "26(11)": "Affected people are informed",
    "50(1)": "People are told that it is an AI",
    "72(1)": "A monitoring system is documented",
    "72(2)": "Performance data is collected",
    "72(3)": "Monitoring follows a plan",
    "73(1)": "Serious incidents are reported",
    "73(2)": "Reports are made within 15 days",
    "73(3)": "The widest incidents are reported within 2 days",
    "73(4)": "A death is reported within 10 days",
    "73(5)": "A first report may be incomplete",
    "73(6)": "Incidents are investigated and corrected",
    "86(1)": "Decisions can be explained",
}


def within(paragraph: str, part: str) -> bool:
    """`part` is an article, a paragraph or a point: 14(4)(d) is within 14 and 14(4), not 1."""
    return paragraph == part or paragraph.startswith(f"{part}(")


def types_for(part: str) -> list[str]:
    return [name for name, each in TYPES.items() if any(within(p, part) for p in each.paragraphs)]


def paragraphs_of(type: str) -> tuple[str, ...]:
    """None for a type that a later version wrote."""
    return TYPES[type].paragraphs if type in TYPES else ()


def articles_of(type: str) -> list[int]:
    return sorted({int(paragraph.partition("(")[0]) for paragraph in paragraphs_of(type)})
