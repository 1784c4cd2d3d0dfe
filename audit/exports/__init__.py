"""The log and its reports as files (docs/exports.md)."""

from audit.exports.background import start
from audit.exports.files import delete_files
from audit.exports.formats import FORMATS, Format

__all__ = ["FORMATS", "Format", "delete_files", "start"]
