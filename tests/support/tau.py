"""Recorded tau-bench retail trials (Sierra, MIT licence), and tools that give their results."""

import json
from pathlib import Path

from oversight import Effect, NotDone, tool
from tests.support.ledger import note


class Recorded:
    def __init__(self, folder):
        lines = Path(folder, "trajectories.jsonl").read_text().splitlines()
        self.described = json.loads(Path(folder, "tools.json").read_text())
        self.messages = [json.loads(line)["messages"] for line in lines]
        self.trials = [[m["tool_call"] for m in said if "tool_call" in m] for said in self.messages]
        self.calls = {(n, m): c for n, trial in enumerate(self.trials) for m, c in enumerate(trial)}

    def tools(self, new_function):
        tools = {}
        for described in self.described:
            function = new_function()
            function.__name__ = described["name"]
            effect = Effect.IRREVERSIBLE if described["effect"] == "write" else Effect.READ
            tools[described["name"]] = tool(effect=effect)(function)
        return tools

    def play(self, trial, place, arguments):
        note("ran", trial, place, arguments)
        call = self.calls[trial, place]
        if call["status"] == "error":
            raise NotDone(call["result"])
        return call["result"]

    def verdict(self, trial, place):
        return "approve" if self.calls[trial, place]["in_ground_truth"] else "reject"
