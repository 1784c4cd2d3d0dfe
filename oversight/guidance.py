"""What a model is told beside its instruction. It makes a behaviour likely and enforces nothing."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from oversight.errors import DefinitionError

MAX_CHARACTERS = 200_000

Source = str | Path  # The text itself, or a file that holds it.
Sources = Source | Sequence[Source]


class Guidance(NamedTuple):
    name: str
    version: str
    text: str


def guidance_from(sources: Sources, owner: str) -> tuple[Guidance, ...]:
    """Files are read now, so that a process works with one version of each."""
    listed = [sources] if isinstance(sources, str | Path) else sources
    return tuple(_read(source, owner) for source in listed)


def _read(source: Source, owner: str) -> Guidance:
    try:
        text = source.read_text(encoding="utf-8-sig") if isinstance(source, Path) else source
    except (OSError, UnicodeError) as error:
        raise DefinitionError(f"The guidance {source} cannot be read as UTF-8: {error}") from None
    name, text = source.name if isinstance(source, Path) else owner, text.strip()
    if not 0 < len(text) <= MAX_CHARACTERS:
        raise DefinitionError(f"The guidance {name} needs 1 to {MAX_CHARACTERS:,} characters.")
    return Guidance(name, version_of([text]), text)


def version_of(texts: Iterable[str]) -> str:
    return sha256("\0".join(texts).encode()).hexdigest()[:12]


@dataclass(frozen=True, init=False)
class Procedure:
    """Longer guidance. The model sees only its description, and loads it if it needs it."""

    description: str
    guidance: Guidance

    def __init__(self, name: str, description: str, source: Source) -> None:
        object.__setattr__(self, "description", description)
        object.__setattr__(self, "guidance", _read(source, name)._replace(name=name))
