"""One module for each shape (docs/shapes.md). The shop's page offers each one's `EXAMPLE`."""

from oversight.shop.example import Example

EXAMPLES: list[Example] = []
