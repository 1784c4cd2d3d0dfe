"""Reading the log's content is logged, once, and without the content."""

from datetime import timedelta

from audit import log, reading
from audit.models import Body, Entry
from tests.support.driving import run
from tests.support.flows import payment


def readings(user):
    return [each.body for each in log.read(f"readings/{user.pseudonym}")]


def test_pages_and_the_api_log_each_thing_once_for_each_person(cast):
    waiting = run(payment, order=4711, amount=5)
    stream, base = f"run/{waiting.id}", f"/runs/{waiting.id}"
    checkpoint = log.read(stream)[-1].entry["checkpoint"]
    page, api = cast.client("carla"), cast.api("adam")
    pages = ["/log", "/runs", base, f"{base}/events/1", f"/log/{stream}/1", f"/log/{stream}/2"]
    routes = ["/runs?flow=payment", base, "/checkpoints", f"/checkpoints/{checkpoint}"]
    for _ in range(2):
        replies = [page.get(address) for address in (*pages, f"/checkpoints/{checkpoint}")]
        replies += [api.get(f"/api/v1{route}") for route in (*routes, "/runs?flow=Jane+Doe")]
        assert {reply.status_code for reply in replies} == {200}
    the_run = {"what": "run", "stream": stream}
    the_checkpoint = {"what": "checkpoint", "stream": stream, "checkpoint": checkpoint}
    assert readings(cast.carla) == [
        {"what": "list of runs"},
        the_run,
        {"what": "event", "stream": stream, "seq": 1},
        {"what": "event", "stream": stream, "seq": 2},
        the_checkpoint,
    ]
    assert readings(cast.adam) == [
        {"what": "list of runs", "flow": "payment", "limit": 50},
        the_run,
        {"what": "list of checkpoints", "limit": 50},
        the_checkpoint,
    ]
    assert cast.client("rita").get(f"/checkpoints/{checkpoint}").status_code == 200
    assert page.get(f"/log/{stream}/99").status_code == 404
    assert Entry.objects.filter(type="log.read").count() == 9


def test_a_later_reading_is_logged_again(cast, monkeypatch):
    reading.note_read(cast.carla.actor, "run", stream="run/a")
    monkeypatch.setattr(reading, "QUIET", timedelta(0))
    reading.note_read(cast.carla.actor, "run", stream="run/a")
    assert len(readings(cast.carla)) == 2


def test_a_run_does_not_call_a_body_erased_that_no_erasure_names(cast):
    stream = f"run/{(waiting := run(payment, order=1, amount=5)).id}"
    Body.objects.filter(stream=stream).delete()
    for address in (f"/runs/{waiting.id}", f"/runs/{waiting.id}/events/1"):
        text = cast.client("carla").get(address).text
        assert "removed without an erasure" in text and "erased" not in text
