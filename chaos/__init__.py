"""Crash testing (docs/guarantees.md)."""
