"""A command that a model wrote runs in a sandbox, on a copy of the price list."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory

from django.utils.translation import gettext_lazy

from oversight import Effect, NotDone, decide, flow, name_run, tool
from oversight.sandbox import CommandResult, Limits, Sandbox
from oversight.shop.example import Example

PRICES = {"kettle": "89.00", "teapot": "45.00", "grinder": "129.00", "caddy": "18.50"}


@tool(effect=Effect.READ)  # The folder is thrown away, so nothing lasts.
def work_on_prices(command: str) -> CommandResult:
    """Runs a shell command beside prices.csv, whose lines are `item,price`."""
    with TemporaryDirectory(prefix="prices-") as folder:
        Path(folder, "prices.csv").write_text("".join(f"{i},{p}\n" for i, p in PRICES.items()))
        return Sandbox(write=[folder], limits=Limits(seconds=10)).run(command)


@flow(tools=[work_on_prices])
def quote_prices(customer_id: str, message: str) -> str:
    name_run(f"Quote for {customer_id}", references=[customer_id])
    command = decide(
        str,
        "Write one shell command that copies the lines of prices.csv (item,price) which this "
        f"customer asks about to quote.csv, and prints their sum. Items: {', '.join(PRICES)}.",
        data=message,
        stand_in=command_by_keywords,
    )
    try:
        result = work_on_prices(command)
    except NotDone as refusal:
        return f"Sorry, we cannot work this out. {refusal}"
    if result.exit_code != 0 or not re.fullmatch(r"\d+(\.\d+)?", total := result.stdout.strip()):
        return "Sorry, we found no price for that."
    return f"That comes to €{total}."


def command_by_keywords(message: str) -> str:
    items = "|".join(item for item in PRICES if item in message.lower())
    total = """awk -F, '{ sum += $2 } END { printf "%.2f", sum }' quote.csv"""
    return f"grep -E '^({items}),' prices.csv > quote.csv && {total}"


EXAMPLE = Example(
    quote_prices,
    gettext_lazy("Sandbox: work out a quote with a command"),
    "What do the kettle and the grinder cost together?",
)
