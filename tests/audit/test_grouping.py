import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from audit import grouping
from tests.support.servers import wait_for


@pytest.fixture
def stuck():
    """A group whose first commit hangs until the test says, with all that it has sent."""
    group, sent, go_on = (
        grouping.Group(lambda error: isinstance(error, ValueError)),
        [],
        threading.Event(),
    )

    def send(works):
        sent.append(works)
        if works == ["first"]:
            go_on.wait(60)
        for error in works:
            if isinstance(error, Exception):
                raise error

    with ThreadPoolExecutor(grouping.MAX_GROUP + 40) as threads:

        def commit(work):
            return threads.submit(group.commit, work, send)

        def queue_up(works):
            commits = [commit(work) for work in works]
            wait_for(lambda: len(group._queue) == len(commits))
            go_on.set()
            return commits

        commit("first")
        wait_for(lambda: sent)
        yield commit, queue_up, sent
        go_on.set()


@pytest.mark.parametrize("left_over", [0, 1, grouping.WORTH_SENDING])
def test_those_who_queue_are_sent_once_and_together(stuck, monkeypatch, left_over):
    monkeypatch.setattr(grouping, "PATIENCE", 600)  # So a missed wake-up cannot pass.
    _, queue_up, sent = stuck
    works = range(grouping.MAX_GROUP + left_over)
    for commit in queue_up(works):
        commit.result(30)
    assert len(sent[1]) == grouping.MAX_GROUP
    assert sorted(work for group in sent[1:] for work in group) == [*works]


@pytest.mark.parametrize(("error", "failing", "sends"), [(ValueError(), 1, 5), (OSError(), 3, 2)])
def test_members_try_alone_only_if_the_group_left_nothing(
    stuck, monkeypatch, error, failing, sends
):
    monkeypatch.setattr(grouping, "PATIENCE", 600)
    _, queue_up, sent = stuck
    assert [each.exception(30) for each in queue_up([1, error, 2])].count(error) == failing
    assert len(sent) == sends


def test_a_commit_that_hangs_holds_up_no_other_for_long(stuck, monkeypatch):
    monkeypatch.setattr(grouping, "PATIENCE", 0.01)
    commit, _, sent = stuck
    commit("second").result(30)
    monkeypatch.setattr(grouping, "PATIENCE", 600)  # Nor does each later one wait as long.
    commit("third").result(30)
    assert sent == [["first"], ["second"], ["third"]]
