"""What pydantic says about a value in a policy or the tester, in the reader's language."""

from django.utils.translation import gettext

from audit.language import gettext_noop

# Its own words for the types and bounds of a rule's keys. Any others stay English.
KNOWN = (
    gettext_noop("Field required"),
    gettext_noop("Input should be 'plan'"),
    gettext_noop("Input should be a finite number"),
    gettext_noop("Input should be a valid boolean, unable to interpret input"),
    gettext_noop("Input should be a valid decimal"),
    gettext_noop("Input should be a valid integer, unable to parse string as an integer"),
    gettext_noop("Input should be greater than or equal to 0"),
    gettext_noop("Input should be greater than or equal to 1"),
    gettext_noop("Input should be less than or equal to 20"),
    gettext_noop("Decimal input should have no more than 18 digits in total"),
    gettext_noop("String should have at most 2000 characters"),
)


def cause_of(message: str) -> str:
    """A validator of ours has translated its message already."""
    return gettext(message) if message in KNOWN else message.removeprefix("Value error, ")
