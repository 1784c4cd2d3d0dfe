"""Watching the live log, and putting its seals into other hands (docs/witnesses.md)."""
