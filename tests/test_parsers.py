"""Each parser takes damaged input as it is meant, or refuses it and names the cause."""

from random import Random

import pytest

from tests.support.parsers import PARSERS, accepts, damaged, fuzzed  # noqa: F401

ROUNDS = 250


@pytest.mark.parametrize("name", PARSERS)
def test_damaged_input_is_read_or_refused_with_its_cause(name, tmp_path):
    feed, samples = PARSERS[name]
    for sample in samples:
        feed(sample, tmp_path)
    random = Random(name)
    for _ in range(ROUNDS):
        accepts(name, damaged(samples, random), tmp_path)
