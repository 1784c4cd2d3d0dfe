"""The files that cases name by path, such as the invoices that a flow is to read."""

import mimetypes
from pathlib import Path
from typing import Any

from audit.errors import Invalid, TooLarge
from audit.stored_files.references import MAX_BYTES
from oversight.files import File

KEY = "from_file"
MAX_TOGETHER = 2**30


class Attachments:
    def __init__(self, folder: Path) -> None:
        self.folder, self.size = folder, 0
        self.files: dict[Path, File] = {}  # Their bytes last as long as these do.

    def put_into(self, case: dict[str, Any]) -> dict[str, Any]:
        """Turns each `{from_file: PATH}` into that file's reference, in place."""
        ahead: list[Any] = [*case.values()]
        while ahead:
            part = ahead.pop()
            if isinstance(part, dict) and part.keys() == {KEY}:
                part.update(self._file(self.folder / str(part.pop(KEY))).model_dump())
            elif isinstance(part, dict | list):
                ahead += part.values() if isinstance(part, dict) else part
        return case

    def _file(self, path: Path) -> File:
        if path not in self.files:
            try:
                with path.open("rb") as opened:
                    data = opened.read(MAX_BYTES + 1)
            except (OSError, ValueError) as error:
                raise Invalid(f"{path.name} cannot be read: {error}") from None
            self.size += len(data)
            if self.size > MAX_TOGETHER:
                raise TooLarge(f"The cases' files may have {MAX_TOGETHER:,} bytes together.")
            self.files[path] = File.of(data, path.name, mimetypes.guess_type(path)[0] or "")
        return self.files[path]
