from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from approvals.models import Absence, User
from approvals.teams import sharing
from tests.support.driving import publish
from tests.support.teams import away, now, row, waited


def test_an_absence_covers_whole_days_in_the_persons_time_zone(cast):
    User.objects.filter(pk=cast.fiona.pk).update(time_zone="Asia/Tokyo")
    day = (datetime.now(UTC) + timedelta(days=3)).replace(
        hour=15, minute=0, second=0, microsecond=0
    )
    posted = {"first": day.date(), "last": day.date(), "deputy": cast.rita.pseudonym}
    # Nobody enters another's absence from their own page.
    cast.confirmed("fiona").post("/absences", posted | {"person": cast.frank.pseudonym})
    absence = Absence.objects.get()
    assert (absence.user, absence.start, absence.end) == (cast.fiona, day - timedelta(days=1), day)
    for who, path in (("rita", "/absences"), ("adam", "/teams"), ("carla", "/teams")):
        assert "with rita as deputy" in cast.client(who).get(path).text
    assert "as deputy" not in cast.client("rob").get("/absences").text


def test_a_refused_absence_keeps_what_was_typed(cast):
    today = datetime.now(UTC).date()
    for last, cause in ((today - timedelta(days=2), "in the past"), ("9999-12-31", "the year")):
        refused = cast.client("fiona").post("/absences", {"first": today, "last": last})
        assert refused.status_code == 422
        assert cause in refused.text
        assert f'value="{last}"' in refused.text


def test_admins_enter_and_end_absences_and_compliance_only_looks(cast):
    today = datetime.now(UTC).date()
    posted = {"person": cast.fiona.pseudonym, "deputy": cast.rita.pseudonym}
    posted |= {"first": today, "last": today + timedelta(days=1)}
    assert cast.client("carla").post("/teams", posted).status_code == 403
    admin = cast.confirmed("adam")
    shown = admin.post("/teams", posted, follow=True).text
    assert "Present: frank · Away: fiona · Deputies: rita" in shown
    assert now(cast.rita).groups == {"finance"}
    admin.post(f"/absences/{Absence.objects.get().id}/end")
    assert now(cast.rita).groups == set()


def test_a_comment_that_comes_too_late_is_handed_back_and_outsiders_see_nothing(cast):
    publish("rules: [{ask: pay, reviewers: finance}]")
    waiting = waited().approve(cast.frank.actor)
    address = f"/checkpoints/{waiting.checkpoint}/team"
    posted = {"do": "comment", "comment": "<b>Wait</b>"}
    late = cast.client("fiona").post(address, posted)
    assert late.status_code == 409
    assert "&lt;b&gt;Wait&lt;/b&gt;</textarea>" in late.text
    assert cast.client("rita").post(address, posted).status_code == 404


def test_a_deputy_takes_over_comments_and_hands_over_without_losing_text(cast, site, page):
    publish("rules: [{ask: pay, reviewers: finance}]")
    waiting = waited()
    away(cast.fiona, cast.rita)
    cast.sign_in(page, "rita")
    page.clock.install()
    page.goto(f"{site}/checkpoints/{waiting.checkpoint}")
    team, reason = page.locator("#team"), page.locator("[name=reason]")
    expect(team).to_contain_text("You decide as the deputy of fiona.")
    reason.fill("Half a thought")
    team.get_by_text("Comment or hand over").click()
    team.get_by_label("Comment for the team").fill("<i>Odd</i> account\u202e")
    sharing.claim(cast.frank.actor, waiting.checkpoint)
    team.get_by_role("button", name="Claim").click()
    expect(team.get_by_role("alert")).to_contain_text("frank has claimed this")
    team.get_by_role("button", name="Take over").click()
    expect(team).to_contain_text("rita took it over from frank")
    sharing.claim(cast.frank.actor, waiting.checkpoint, instead_of=cast.rita.pseudonym)
    page.clock.fast_forward(10_000)
    expect(team).to_contain_text("frank took it over from rita")
    team.get_by_role("button", name="Add comment").click()
    expect(team.locator(".reason")).to_have_text("<i>Odd</i> accountU+202E")
    team.get_by_label("Hand over to").select_option("frank")
    team.get_by_role("button", name="Hand over").click()
    expect(team).to_contain_text("rita handed it over to frank")
    expect(reason).to_have_value("Half a thought")
    assert row(waiting).claimant == cast.frank.pseudonym
    page.reload()
    expect(page.locator(".team-pointer")).to_have_text("Claimed by frank 1 comment")


def test_naming_a_deputy_needs_fresh_authentication(cast):
    today = datetime.now(UTC).date()
    posted = {"person": cast.fiona.pseudonym, "first": today, "last": today + timedelta(days=1)}
    for who, path in (("fiona", "/absences"), ("adam", "/teams")):
        stale = cast.confirmed(who, seconds_ago=3600)
        refused = stale.post(path, posted | {"deputy": cast.rita.pseudonym})
        assert (refused.status_code, now(cast.rita).groups) == (422, set())
        assert f'href="/confirm?next={path}"' in refused.text
    assert stale.post("/teams", posted).status_code == 302
