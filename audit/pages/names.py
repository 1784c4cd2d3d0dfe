"""Entries carry pseudonyms. Pages show names."""

from collections.abc import Iterable

from django.contrib.auth import get_user_model
from django.utils.translation import gettext as _
from django.utils.translation import gettext_noop

from audit.access import operator
from audit.events import SYSTEM

BUILT_IN = {SYSTEM: gettext_noop("System"), operator.id: gettext_noop("The operator")}


def names_of(pseudonyms: Iterable[str]) -> dict[str, str]:
    """In one query at most. A pseudonym that belongs to no user stands for itself."""
    names = {
        pseudonym: _(BUILT_IN[pseudonym]) if pseudonym in BUILT_IN else pseudonym
        for pseudonym in pseudonyms
    }
    if not (unknown := names.keys() - BUILT_IN.keys()):
        return names
    users = get_user_model().objects.filter(pseudonym__in=unknown)
    return names | dict(users.values_list("pseudonym", "username"))


def pseudonym_of(name: str) -> str | None:
    """Accepts whatever `names_of` shows, in any case, and pseudonyms themselves."""
    for pseudonym, shown in BUILT_IN.items():
        if name.lower() in (pseudonym, shown.lower(), _(shown).lower()):
            return pseudonym
    users = get_user_model().objects
    found = users.filter(username__iexact=name) | users.filter(pseudonym=name)
    return found.values_list("pseudonym", flat=True).first()
