"""One module for each shape (docs/shapes.md). The shop's page offers each one's `EXAMPLE`."""

from oversight.shop.example import Example
from oversight.shop.examples import (
    augmented,
    chain,
    evaluator,
    free_agent,
    invoice,
    orchestrator,
    planned,
    sandboxed,
    sections,
    voting,
)

EXAMPLES: list[Example] = [
    augmented.EXAMPLE,
    chain.EXAMPLE,
    sections.EXAMPLE,
    voting.EXAMPLE,
    orchestrator.EXAMPLE,
    evaluator.EXAMPLE,
    planned.EXAMPLE,
    free_agent.EXAMPLE,
    invoice.EXAMPLE,
    sandboxed.EXAMPLE,
]
