"""The demo's past is real runs, and gives each page something to show."""

import pytest
from django.core.management import call_command

from approvals import control
from approvals.models import Run, User
from approvals.policy import versions
from oversight import candidates
from oversight.evals import results
from oversight.monitoring.models import Change, Proposal
from oversight.shop import history, seed
from oversight.shop.models import Customer, Refund
from tests.audit.test_report_pages import text_of
from tests.oversight.test_monitoring import words
from tests.support.driving import publish


@pytest.mark.once
def test_it_shows_everything_and_leaves_the_shop_as_it_was(cast, tmp_path):
    seed.publish_policy()
    history.make()
    # The canary's rejected runs say nothing about the deployed flows.
    assert set(Proposal.objects.values_list("kind", "flow")) == {
        ("open", "renew_consent"),
        ("close", "refund"),
        ("guidance", "refund"),
        ("rule", "set_preferences"),
    }
    assert "asked" in {each["measure"] for each in Change.objects.get().drift}
    cases = {each.candidate: each.pass_k for each in results.tried() if not each.suite}
    assert cases == {"": 0, "careful_account": 1}
    assert "canary.pulled" in {each.type for each in candidates.tried()}

    call_command("audit", "report", "--period", "this_year", "--out", tmp_path / "report.pdf")
    page = words(cast.client("carla"), "/report?period=this_year")
    for report in (page, text_of(tmp_path / "report.pdf")):
        assert "Regression cases · careful_account" in report
        assert "Canary pulled back" in report

    assert not Refund.objects.exists()
    assert not Customer.objects.exclude(deleted=False, marketing=True).exists()
    assert versions.in_force("organisation") == seed.POLICY.read_text()
    assert not control.current().state["canary"]
    starters = User.objects.filter(pseudonym__in=Run.objects.values("started_by"))
    assert [*starters.values_list("username", "is_active")] == [(history.SCRIPT, False)]
    before = Run.objects.count()
    history.make()
    assert Run.objects.count() == before


def test_an_installation_with_its_own_policy_gets_none(db):
    publish("rules: []")
    history.make()
    assert (Run.objects.count(), control.current().policy.version) == (0, 1)
