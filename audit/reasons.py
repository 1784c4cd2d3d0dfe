"""Checks on the texts that a person gives with a change."""

from django.utils.translation import gettext as _

from audit.errors import Invalid
from audit.language import number

MAX_REASON = 2000


def checked_reason(reason: str, most: int = MAX_REASON) -> str:
    if not reason.strip() or len(reason) > most:
        raise Invalid(_("Give a reason, of at most %(most)s characters.") % {"most": number(most)})
    return reason.strip()


def checked_text(text: str, what: str, most: int = MAX_REASON) -> str:
    if not text.strip() or len(text) > most:
        cause = _("Give %(what)s, of at most %(most)s characters.")
        raise Invalid(cause % {"what": what, "most": number(most)})
    return text.strip()
