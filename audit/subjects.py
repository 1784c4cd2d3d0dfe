"""Data subjects: the people whom a run's content is about."""

import unicodedata

from audit.key_files import keyed_hash


def subject_key(name: str) -> str:
    """The same for any spelling of the name that differs in letter case or outer spaces."""
    return keyed_hash("subject", unicodedata.normalize("NFKC", name).strip().casefold())
