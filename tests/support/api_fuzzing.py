"""Schemathesis against our own OpenAPI document, on the WSGI application in this process.

It has a process to itself, since importing it changes Hypothesis for every other test.
`python -m tests.support.api_fuzzing EXAMPLES` takes tokens and known values as JSON on its input.
"""

import json
import sys
from collections import Counter
from random import Random

import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.errors import FailureGroup
from schemathesis.specs.openapi import checks

CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]


def with_known_values(case, known, random):
    """Random ids and names would never get past "there is no such run"."""
    known = known | known.get(case.operation.path.split("/")[3], {})
    valid = case.meta.generation.mode is GenerationMode.POSITIVE
    for part in (case.path_parameters, case.body) if valid else ():
        for name in part if isinstance(part, dict) else ():
            if name in known and random.random() < 0.9:
                part[name] = random.choice(known[name])
    if valid and case.operation.path.endswith("/wait"):
        case.body["seconds"] = 0


def try_operation(operation, tokens, known, examples, seen, faults):
    cases = st.one_of(*(operation.as_strategy(mode) for mode in GenerationMode))

    # Queries and headers are text whatever was generated, and the hook refuses with a 200.
    strict = operation.method == "post" and not operation.path.endswith(("files", "claude-code"))
    random = Random(operation.label)

    @seed(examples)
    @settings(
        max_examples=examples,
        database=None,
        deadline=None,
        phases=[Phase.generate],  # A request changes the database, so it cannot be shrunk.
        suppress_health_check=list(HealthCheck),
    )
    @given(cases)
    def answers_as_documented(case):
        with_known_values(case, known, random)
        for role, token in tokens.items():
            reply = case.call(headers={"Authorization": f"Bearer {token}"})
            seen[f"{role} {reply.status_code}"] += 1
            try:
                case.validate_response(
                    reply, checks=CHECKS + [checks.negative_data_rejection] * strict
                )
            except FailureGroup as found:
                faults.setdefault(f"{operation.label} {reply.status_code}", found.message[:2000])

    answers_as_documented()


def main():
    from oversight.site.wsgi import application

    given = json.load(sys.stdin)
    headers = {"Authorization": f"Bearer {given['tokens']['agent']}"}
    schema = schemathesis.openapi.from_wsgi("/api/v1/openapi.json", application, headers=headers)
    schema.config.generation.update(with_security_parameters=False)
    seen, faults = {}, {}
    for found in schema.get_all_operations():
        operation = found.ok()
        replies = seen[operation.label] = Counter()
        try_operation(operation, given["tokens"], given["known"], int(sys.argv[1]), replies, faults)
    print(json.dumps({"seen": seen, "faults": faults}))


if __name__ == "__main__":
    main()
