"""`File`: a small reference that travels through the log, and fetches its bytes when asked."""

from typing import Self

from django.utils.asyncio import async_unsafe
from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, model_validator

from audit.errors import Invalid, NotFound
from audit.stored_files import store
from audit.stored_files.references import DIGEST, MARK, PDF, Content, content_of, references_in
from audit.values import Json
from oversight.engine.frames import frames
from oversight.files import opening

_BLOCKS = "This would block every async tool. Call it through asyncio.to_thread."
_OUT_OF_REACH = "This run has no such file. Pass a file's reference on unchanged."


class File(BaseModel):
    """A reference to a stored file. Pass it on unchanged."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    file_digest: str = Field(pattern=f"^{DIGEST}$")
    name: str
    media_type: str
    size: int
    _content: Content | None = PrivateAttr(None)  # Keeps a file that is only in memory alive.

    @classmethod
    @async_unsafe(_BLOCKS)
    def of(cls, data: bytes, name: str, media_type: str = "") -> "File":
        """Makes a file in a tool, or outside any run as an input."""
        if frames.get(None):
            raise RuntimeError("Make a file in a tool: a flow would make another on each replay.")
        content = content_of(bytes(data), name, media_type)
        if holder := store.holder.get():
            holder.keep(content)
        else:
            store.in_memory[content.reference[MARK]] = content
        return cls.model_validate(content.reference)

    @async_unsafe(_BLOCKS)
    def read(self) -> bytes:
        """Raises if the bytes do not match the hash."""
        if self._content:
            return self._content.data
        holder = store.holder.get()
        if not holder or not holder.reaches(self.model_dump()):
            raise NotFound(_OUT_OF_REACH)
        return store.read(self.file_digest).data

    def text(self) -> str:
        """A PDF's text layer, or the text of a `text/*` file in UTF-8. A scan has none."""
        if self.media_type == PDF:
            return opening.text_of(self.read())
        if self.media_type.startswith("text/"):
            return self.read().decode(errors="replace")
        raise Invalid(f"A file of type {self.media_type} has no text to read.")

    @model_validator(mode="after")
    def _within_reach(self) -> Self:
        """So a made-up reference fails like any other bad answer or argument."""
        holder = store.holder.get()
        if holder and not holder.reaches(self.model_dump()):
            raise ValueError(_OUT_OF_REACH)
        self._content = store.remembered(self.model_dump())
        return self


def files_in(data: Json) -> list[File]:
    """The files in a stored JSON value, each once. Reading one checks that the run holds it."""
    files = []
    for reference in references_in(data):
        files.append(File.model_construct(**reference))
        files[-1]._content = store.remembered(reference)
    return files
