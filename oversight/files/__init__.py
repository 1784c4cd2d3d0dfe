"""Files as values (docs/files.md)."""

from oversight.files.file import File, files_in

__all__ = ["File", "files_in"]
