"""A flow's page: its dial, what applies to it, and the paths that its runs took."""

import re
from collections import Counter
from contextlib import suppress
from itertools import combinations

from hypothesis import given, settings
from hypothesis import strategies as st

from approvals import control, runs, steering
from approvals.words import Dial
from audit.access import operator
from audit.models import Body
from oversight import Effect, Rejected, decide, flow, guard, tool
from oversight.steering import diagram, paths
from oversight.steering.diagram import title
from oversight.steering.paths import START, Node, paths_of
from tests.support.driving import AGENT, publish, run
from tests.support.flows import repayment


@tool(effect=Effect.READ)
def peek() -> None: ...


def unpost(): ...


def never_called():
    raise AssertionError("A page has run a tool's preview.")


@tool(effect=Effect.REVERSIBLE, undo=unpost, idempotent=True, preview=never_called)
def post() -> None: ...


@tool(effect=Effect.IRREVERSIBLE, once="number")
def shred(number: int) -> None: ...


@flow
def idle(): ...


@flow(tools=[peek, shred, post])
def inner(number: int):
    peek()
    shred(number)


@flow(flows=[inner, idle], tools=[peek])
def outer(numbers: list[int], careful: bool = False):
    idle()
    for number in numbers:
        with suppress(Rejected if careful else ()):
            inner(number)
    peek()


@flow(tools=[peek])
def musing(rounds: int):
    decide(bool, "Begin?", data="…", stand_in=bool)
    for _ in range(rounds):
        peek()
        decide(bool, "Go on?", data="…", stand_in=bool)


@flow(plan_first=True)
def planning(): ...


def ways(name):
    return {f"{title(a)} > {title(b)}": times for (a, b), times in paths_of(name).edges.items()}


def section(reply, id):
    markup = re.search(rf'<(\w+) id="{id}".*?</\1>', reply.text, re.DOTALL)[0]
    return " ".join(re.sub(r"<[^>]*>", "", markup).split())


def test_paths_are_counted_from_entries_alone(db):
    run(repayment, message="1 50").approve().approve()
    run(repayment, message="2 50").reject()
    run(repayment, message="3 50")
    runs.stop(AGENT, run(repayment, message="4 50").approve().id)
    before = paths_of("repayment")
    Body.objects.all().delete()
    assert paths_of("repayment") == before
    assert ways("repayment") == {
        "Start > Decision point": 4,
        "Decision point > send_mail": 4,
        "send_mail > order_total": 4,
        "order_total > Plan": 4,
        "Plan > Not ended yet": 1,
        "Plan > Run rejected": 1,
        "Plan > pay": 2,
        "pay > Run stopped": 1,
        "pay > pay": 1,  # From its checkpoint to the call.
        "pay > Run completed": 1,
    }


def test_a_nested_flow_has_its_own_paths_and_is_one_node_in_its_callers(db):
    run(outer, numbers=[1, 2]).approve().approve()
    run(outer, numbers=[3]).reject()
    run(outer, numbers=[4], careful=True).reject()
    assert ways("outer") == {
        "Start > idle": 3,
        "idle > inner": 3,
        "inner > inner": 1,
        "inner > peek": 2,
        "inner > Run rejected": 1,
        "peek > Run completed": 2,
    }
    assert ways("idle") == {"Start > Back to its caller": 3}
    asked, ran = Node("checkpoint", "shred", "action"), Node("tool", "shred", "irreversible")
    read = Node("tool", "peek", "read")
    assert paths_of("inner").runs == 3
    assert paths_of("inner").edges == {
        (START, read): 4,
        (read, asked): 4,
        (asked, ran): 2,
        (ran, paths.RETURNED): 2,
        (asked, paths.RETURNED): 1,
        (asked, Node("ending", "Run rejected", "rejected")): 1,
    }


def test_loops_fold_and_the_work_is_bounded(db, monkeypatch):
    run(musing, rounds=1)
    assert ways("musing")["peek > Decision point 2"] == 1
    run(musing, rounds=20)
    assert ways("musing") == {
        "Start > Decision point": 2,
        "Decision point > peek": 21,
        "peek > Decision point": 21,
        "Decision point > Run completed": 2,
    }
    monkeypatch.setattr(paths, "MAX_ENTRIES_OF_RUN", 11)
    monkeypatch.setattr(paths, "MAX_ENTRIES", 12)
    assert (paths_of("musing").runs, ways("musing")["Decision point > Too long to follow"]) == (
        1,
        1,
    )


nodes = st.builds(lambda n: Node("tool", "t" * (3 * n + 1), "read"), st.integers(0, 12))


@settings(max_examples=40)
@given(st.lists(st.lists(nodes, max_size=15), min_size=1, max_size=12))
def test_any_paths_are_drawn_without_boxes_or_counts_that_overlap(walks):
    counts = Counter(
        edge for walk in walks for edge in zip([START, *walk], [*walk, paths.RETURNED], strict=True)
    )
    drawn = diagram.draw(counts)
    assert len(drawn.lines) + drawn.left_out == sum(a != b for a, b in counts)
    parts = [(box.x, box.y, box.width) for box in drawn.boxes]
    parts += [(line.x, line.y, 30) for line in drawn.lines]
    assert all(w / 2 <= x <= drawn.width - w / 2 and 0 < y < drawn.height for x, y, w in parts)
    for (x, y, width), (x2, y2, width2) in combinations(parts, 2):
        assert abs(y - y2) >= diagram.BOX_HEIGHT or abs(x - x2) >= (width + width2) / 2


def test_the_page_shows_what_applies_with_its_ancestors_share(cast):
    @guard(before=shred, flows=outer, asks_model=True)
    def second_look(call): ...

    @guard(before="*", flows=musing)
    def elsewhere(call): ...

    publish("rules: [{ask: shred, quorum: 2}]")
    publish("{max_steps: 50, providers: [], rules: [{deny: post}]}", "flow:outer")
    publish("rules: [{deny: peek}]", "flow:musing")
    steering.set_dial(operator, "outer", Dial.ASK_EVERY_WRITE, "New.")
    steering.halt(operator, "outer", "Checking.")
    reply = cast.client("carla").get("/flows/inner")
    tools = section(reply, "tools")
    assert re.search(r"Ask before shred: 2 reviewers[^.]*\. Organisation layer", tools)
    assert "Deny post. Only inside outer" in tools and "Deny peek" not in tools
    assert "Undone by unpost Idempotent: safe to retry Has a preview" in tools
    assert "No undo Not idempotent No preview Once for each number" in tools
    assert section(reply, "guards") == (
        "Guards second_look Before shred, only inside outer Probabilistic: asks a model"
    )
    assert re.search(
        r"go to any.*10,000.*Inside outer.*go to none.*most 50 ", section(reply, "bounds")
    )
    assert "Inside outer, “Ask before every write” holds as well." in section(reply, "dial")
    assert "Halted inside outer" in reply.text
    assert "Halted inside outer" in cast.client("carla").get("/flows").text
    assert cast.client("carla").get("/flows/absent").status_code == 404


def test_the_dial_is_set_with_a_reason_and_never_below_the_code(cast):
    client = cast.client("adam")
    for wrong, cause in [("policy", "demands a plan first, and"), ("more", "one of the four")]:
        refused = client.post("/flows/planning", {"dial": wrong, "reason": "Typed with care"})
        assert cause in refused.text and "Typed with care" in refused.text
    assert "Plan first In force" in section(refused, "dial")
    assert client.post("/flows/planning", {"dial": "plan_only"}).status_code == 422
    assert control.current().dials == {}
    done = client.post("/flows/planning", {"dial": "plan_only", "reason": "Pause"}, follow=True)
    assert control.current().dials == {"planning": Dial.PLAN_ONLY}
    assert re.search(r"Plan only In force.*Last set by adam on .*“Pause”", section(done, "dial"))


def test_plan_first_warns_of_the_writes_that_it_would_deny(cast):
    run(musing, rounds=1), run(repayment, message="1 50")
    client = cast.client("adam")
    assert "None of its latest runs asked for a plan" in client.get("/flows/musing").text
    shown = client.get("/flows/repayment")
    assert "1 of its latest 1 runs wrote without an approved plan" in shown.text
    assert "1 here now" in section(shown, "paths")
    assert "order_total Read toolPlan Plan checkpoint1" in section(shown, "paths")
