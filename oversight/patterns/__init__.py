"""Shapes that are made of the primitives (docs/shapes.md)."""
