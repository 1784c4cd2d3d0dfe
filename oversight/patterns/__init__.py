"""Shapes that are made of the public API alone (docs/shapes.md)."""
