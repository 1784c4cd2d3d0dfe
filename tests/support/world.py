"""One of everything that a route can name, with enough around it to fill each page."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

from allauth.mfa.totp.internal.auth import TOTP, generate_totp_secret
from django.contrib.auth.models import Group

from approvals import catalog, control, steering
from approvals.accounts import invitations, users
from approvals.attention import votes
from approvals.drills import announcing, planting
from approvals.editor.changes import keyed
from approvals.models import Checkpoint, Invitation, Run, Token
from approvals.policy import drafts, publishing
from approvals.policy.parse import parse
from approvals.teams import sharing
from audit import exports, jobs, log, sealer
from audit.access import PEOPLE, operator
from audit.erasure import holds, requests
from audit.explanations import records as explanations
from audit.exports import background, files
from audit.incidents.records import open_incident
from oversight import approve_plan, flow
from oversight.candidates import shadow, trials
from oversight.deploys.records import STREAM, record_deploy
from oversight.engine.replay import Surroundings
from oversight.evals import evaluating, reading, regressions
from oversight.evals.running import Eval, Options
from oversight.gateway.mcp import definitions
from oversight.monitoring import index, proposals
from oversight.monitoring.models import Proposal
from oversight.shop import accounts, requirements, seed
from oversight.shop.examples import invoice
from oversight.shop.flows import brisk_account, support
from tests.approvals.test_deciding import consulting, making_good, offering
from tests.approvals.test_drills import Lucky
from tests.conftest import register
from tests.support.driving import Driven, publish, run
from tests.support.flows import mailing, pay, payment
from tests.support.ledger import set_switch
from tests.support.teams import away

LAYER = "organisation"


def build(cast):
    """Returns the placeholders' values, and adds `cast.olga`, who has every role."""
    cast.olga = users.add_user(operator, "olga", PEOPLE, ["finance"])
    # Measures come last, since they would hold the runs up.
    parts = (
        _runs,
        _drill,
        _people,
        _policy,
        _evidence,
        _monitoring,
        _candidates,
        _evals,
        _measures,
    )
    return {name: value for part in parts for name, value in part(cast).items()}


def _runs(cast):
    @flow(tools=[pay])
    def straying():
        approve_plan("Pay order 7", [pay.step(order=7, amount=5)])
        pay(8, 50)

    for each in (consulting, making_good, offering):
        register(each)
    accounts.sign_ins()
    seed.publish_policy()
    requirements.record_all()
    seed.open_shop()
    bot, rob = cast.bot.actor, cast.rob.actor
    set_switch("bank", "errs")
    doubt = run(payment, bot, order=6, amount=20).approve(rob)
    set_switch("bank", "")
    paid = run(payment, bot, order=5, amount=30).approve(rob, amount=25)
    pdf = invoice.sample()
    waiting = {
        "action": run(payment, bot, order=7, amount=50),
        "plan": run(making_good, bot),
        "departure": run(straying, bot).approve(rob),
        "result": run(offering, bot),
        "question": run(consulting, bot),
        "in_doubt": doubt,
        "invoice": run(invoice.settle_invoice, bot, customer_id="C-1", message="", invoice=pdf),
    }
    found = {name: each.pending.entry["checkpoint"] for name, each in waiting.items()}
    sharing.comment(rob, found["action"], "I rang the customer.")
    finance = Checkpoint.objects.get(groups=",finance,")
    return found | {
        "run": waiting["action"].id,
        "digest": waiting["action"].pending.entry["digest"],
        "file": pdf.file_digest,
        "finished": paid.id,
        "decided": Checkpoint.objects.get(run=paid.id).id,
        "batch": Checkpoint.objects.get(kind="plan", run__flow="goodwill").id,
        "undoable": run(support, cast.rita.actor, customer_id="C-1", message="No more spam.").id,
        "finance_run": finance.run_id,
        "finance_checkpoint": finance.id,
    }


def _drill(cast):
    announcing.announce(cast.adam.actor, 25, "A few requests are made up.")
    run(support, cast.bot.actor, customer_id="C-1", message="Refund A-1001.")
    planting.plant_due(Lucky(1))
    drill = Driven(Run.objects.get(drill=True).id)
    checkpoint = drill.pending.entry["checkpoint"]
    drill.reject(by=cast.rita.actor)
    return {"drill": checkpoint}


def _people(cast):
    link = invitations.invite(cast.adam.actor, "", "ines", "", ["reviewer"], ["finance"])
    cast.token("bot")
    people = (cast.rita, cast.carla, cast.adam, cast.olga)
    factors = {each: TOTP.activate(each, generate_totp_secret()).instance for each in people}
    return {
        "secret": link.rpartition("/")[2],
        "invitation": Invitation.objects.get().pk,
        "person": cast.frank.pk,
        "group": Group.objects.get(name="finance").pk,
        "token": Token.objects.latest("pk").pk,
        "absence": away(cast.rita, cast.rob, in_days=3).pk,
        "factors": {each.username: factor.pk for each, factor in factors.items()},
    }


def _policy(cast):
    text = seed.POLICY.read_text("utf-8")
    publish(text := text + "  - {ask: send_mail, expires: 4h}\n")
    drafts.edit(cast.olga.actor, LAYER, lambda old: old.replace("quorum: 2", "quorum: 3"))
    looser = drafts.edit(cast.ada.actor, LAYER, lambda old: old.replace("> 500", "> 900"))
    publishing.submit(cast.ada.actor, LAYER, drafts.fingerprint(looser), "Finance is busy.")
    record_deploy(["flows"])
    del catalog.guards["mask_card_numbers"]
    record_deploy(["flows"])
    for said in ("Reads a note.", "Reads a note, and mails it."):
        listed = definitions.see(cast.bot.actor, "mcp__notes__read", {"description": said})
    return {
        "definition": listed.seq,
        "layer": LAYER,
        "proposal": looser.id,
        "rule": [*keyed(parse(text, LAYER).rules)][2],
        "deploy": log.head_of(STREAM).seq,
    }


def _candidates(cast):
    register(brisk_account)
    past = run(support, cast.bot.actor, customer_id="C-1", message="Remove me from the newsletter.")
    named = (cast.adam.actor, support.name, brisk_account.candidate, "A shorter instruction.")
    beside = trials.start_shadow(*named, runs=1, dollars=Decimal(1), past=True)
    shadow.job(Surroundings(), beside, lambda *progress: None)
    return {"shadow": beside, "shadowed": past.id, "canary": trials.start_canary(*named, share=1)}


def _evidence(cast):
    carla = cast.carla.actor
    paid = Run.objects.get(flow=payment.name, status="completed")
    incident = open_incident(carla, "A wrong payment", "serious", datetime.now(UTC), paid.stream)
    last = log.head_of(paid.stream).seq
    explanation = explanations.produce(carla, paid.id, "", last, [], "Write to the office.")
    holds.place(carla, [paid.stream], "A claim is expected.")
    erasure = requests.request(carla, "C-2", "R-7")
    sealer.seal()
    export = exports.start(carla, "csv", {})
    jobs.Runner({files.KIND: background.job}, timedelta(minutes=1)).drain()
    return {
        "incident": incident,
        "explanation": explanation,
        "erasure": erasure,
        "export": export.id,
    }


def _monitoring(cast):
    for order in (11, 12, 13):
        run(payment, cast.bot.actor, order=order, amount=9).reject("Paid before.", cast.rob.actor)
    index.catch_up()
    votes.follower.follow()
    proposals.refresh()
    made = dict(Proposal.objects.values_list("kind", "id"))
    return {"guidance": made["guidance"], "proposed_rule": made["rule"]}


def _evals(cast):
    adam, closing = cast.adam.actor, {"customer_id": "C-1", "message": "Close my account."}
    rejected = run(support, cast.bot.actor, **closing).reject(by=cast.rita.actor)
    regressions.make(adam, rejected.id)
    request = evaluating.start(adam, support.name, Options(trials=2))
    stored = evaluating.job(request.parameters, lambda *progress: None)
    suite = reading.read(seed.POLICY.with_name("cases.yaml"))
    report = Eval(suite, Options(), control.current()).run()
    filed = evaluating.keep(adam, report, None)
    return {"case": rejected.id, "eval_job": request.id, "eval": filed, "other": stored["eval"]}


def _measures(cast):
    steering.halt(cast.adam.actor, mailing.name, "The mail server is down.")
    return {"freeze": steering.freeze(cast.adam.actor, "lookup", "Stocktaking.")}
