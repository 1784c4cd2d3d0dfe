"""An index is fed each sealed entry once, whatever order the commits came in."""

from functools import partial
from random import Random

import pytest

from approvals.following import Follower
from audit import log, sealer
from audit.events import event
from audit.models import Entry, Leaf, Unsealed


@pytest.mark.parametrize("seed", range(3))
def test_each_entry_comes_once_with_its_leaf(db, monkeypatch, seed):
    monkeypatch.setattr("approvals.following.BATCH", 2)
    dice, fed, late = Random(seed), [], []

    def prepare(entries):
        found = [*entries.values_list("position", "id")]
        return lambda: fed.extend(found)

    follower = Follower("test", ["user.added"], prepare)
    for number in range(40):
        log.record(f"s{number}", event(dice.choice(["user.added", "user.changed"]), {}))
        if dice.random() < 0.2:  # As if its commit were still on its way.
            newest = Unsealed.objects.latest("pk")
            late.append(newest.pk)
            newest.delete()
        elif late and dice.random() < 0.2:
            Unsealed.objects.create(pk=late.pop())
        if dice.random() < 0.4:
            sealer.seal()
        if dice.random() < 0.2:
            follower.read_on()
    follower.follow()
    leaves = [*Leaf.objects.filter(entry__type="user.added").values_list("index", "entry")]
    assert sorted(leaves) != sorted(leaves, key=lambda leaf: leaf[1])
    assert sorted(fed) == sorted(leaves)


def test_it_reads_past_leaves_that_were_deleted(db, monkeypatch):
    monkeypatch.setattr("approvals.following.BATCH", 1)
    log.record("a", event("user.added", {}))
    Leaf.objects.create(index=3, entry=Entry.objects.get())
    fed = []
    follower = Follower("test", ["user.added"], lambda entries: partial(fed.extend, [*entries]))
    assert [follower.read_on() for _ in range(5)] == [1, 2, 3, 4, 4]
    assert [each.position for each in fed] == [3]
