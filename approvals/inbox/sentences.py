"""The system's own sentences, which the log stores in English, in the reader's language."""

import re

from django.utils.formats import get_format
from django.utils.text import get_text_list
from django.utils.translation import gettext

from audit.language import gettext_noop

_NUMBERS = {"total", "limit"}
# Those that were stored with their values filled in. The more specific of two comes first.
_FILLED = [
    gettext_noop("This would make a total %(name)s of %(total)s, over the limit of %(limit)s."),
    gettext_noop("This would make %(total)s calls, over the limit of %(limit)s."),
    gettext_noop("%(tool)s has not run before with the same %(name)s."),
    gettext_noop("%(tool)s has not run before."),
    gettext_noop("This was called before with the same %(names)s."),
    gettext_noop("The run has reached its ceiling of %(limit)s steps."),
    gettext_noop("The run has reached its ceiling of $%(limit)s for models."),
    gettext_noop("Sends this data to the model %(name)s"),
    gettext_noop("Writes are frozen: %(text)s"),
    gettext_noop("Policy does not let this flow's data go to %(name)s."),
]
_VALUES = {"text": ".*", "names": r"\w+(?: and \w+)*"}


def _pattern(sentence: str) -> re.Pattern[str]:
    def value(name: re.Match[str]) -> str:
        return "(?P<{}>{})".format(name[1], _VALUES.get(name[1], r"\S+"))

    return re.compile(re.sub(r"%\\\((\w+)\\\)s", value, re.escape(sentence)), re.DOTALL)


_PATTERNS = {sentence: _pattern(sentence) for sentence in _FILLED}


def local(stored: str) -> str:
    """Any other text comes back as it is."""
    for sentence, pattern in _PATTERNS.items():
        if match := pattern.fullmatch(stored):
            return gettext(sentence) % {n: _value(n, v) for n, v in match.groupdict().items()}
    # gettext would also change the line breaks of a text that it does not know.
    return stored if "\r" in stored else gettext(stored)


def _value(name: str, text: str) -> str:
    if name in _NUMBERS:
        marks = {",": get_format("THOUSAND_SEPARATOR"), ".": get_format("DECIMAL_SEPARATOR")}
        return text.translate(str.maketrans(marks))
    return get_text_list(text.split(" and "), gettext("and")) if name == "names" else text
