"""Fills an empty database from a backup, so that nothing done since happens again by itself."""

import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from django.contrib.sessions.models import Session

from approvals import control, runs, steering
from approvals.accounts import invitations
from approvals.accounts.tokens import revoke_token
from approvals.checkpoints import decisions
from approvals.models import Invitation, Run, Token
from approvals.words import LIVE, Kind
from audit import jobs, key_files, keys, log, rotation, sealer
from audit.access import operator
from audit.erasure import holds, retention
from audit.errors import Invalid, Refused
from audit.events import event
from audit.files import write_private
from audit.language import gettext_noop
from audit.models import Job, Outstanding
from audit.proof.handovers import succession
from audit.proof.merkle import Frontier
from audit.proof.notes import BadNote, Seal, SignerKey, VerifierKey, open_seal
from oversight.recovery import tables
from oversight.recovery.backup import (
    MANIFEST,
    SESSION_KEY,
    key_member,
    member,
    opened,
    table_member,
)

REASON = gettext_noop("Oversight was restored from a backup.")
HOLD = f"{REASON} Place again the holds made since, and then release this one."


class Restored(NamedTuple):
    made: str  # When the backup was.
    kept: Seal
    cited: Seal
    key: VerifierKey
    runs: int
    conversations: int
    tokens: int
    held: bool  # Whether a legal hold on everything was placed.


def restore(path: Path, last_seal: bytes | None, signer: VerifierKey | None = None) -> Restored:
    """All of it commits together. `signer` is for a seal by a key that is newer than the backup."""
    with opened(path) as zip:
        _require_unused_keys()
        with member(zip, MANIFEST) as content:
            manifest = json.load(content)
            made, migrations = manifest["made"], [*map(str, manifest["migrations"])]
        with member(zip, key_member(keys.SEAL_KEY)) as content:
            old = SignerKey.parse(content.read().decode())
        kept = open_seal(zip.read(key_member(keys.LAST_SEAL)), old.verifier())
        tables.require_fit(tables.as_good_as(migrations), "The backup")
        with tables.filling():
            for name, table in tables.every().items():
                with member(zip, table_member(name)) as lines:
                    tables.load(table, lines)
            sealer.sealed_tree(kept, sealer.query(sealer.TREE_SIZE)[0][0])
            known = succession(rotation.handovers(kept), old.verifier()).keys
            known += [signer] if signer else []
            cited = kept if last_seal is None else _cited(last_seal, known, kept)
            steering.halt(operator, control.EVERYTHING, REASON)
            for job in Job.objects.filter(due__isnull=False):
                jobs.cancel(operator, job)  # A halt does not hold a job, and it may cost money.
            done = (*_mark_runs(), _end_access(), _hold_erasures())
            for name in (key_files.HASH_KEY, SESSION_KEY):
                write_private(key_files.path(name), zip.read(key_member(name)))
            outside = last_seal is not None
            key = rotation.change_origin(operator, old, kept, cited, made=made, outside=outside)
    return Restored(made, kept, cited, key, *done)


def _require_unused_keys() -> None:
    """Those that `migrate` has just made have sealed nothing, and may go."""
    if not key_files.path(keys.SEAL_KEY).exists():
        return
    with suppress(key_files.KeyUnusable):
        if not keys.last_seal().size:
            return
    raise Refused(
        f"{key_files.path('')} holds the keys of a log, which are never overwritten. "
        "Use a new OVERSIGHT_HOME, or move this one aside."
    )


def _cited(note: bytes, known: list[VerifierKey], kept: Seal) -> Seal:
    try:
        seal = open_seal(note, *known)
    except BadNote as error:
        raise Invalid(
            f"--last-seal is not a seal of this log. {error} "
            "If the key has changed since the backup, give the seal's key as --key."
        ) from None
    covered = seal.origin == kept.origin and seal.size <= kept.size
    if covered and Frontier.load(seal.size, sealer.subtree).root() != seal.root:
        raise Invalid("The backup holds another history than the last seal covers.")
    return seal


def _mark_runs() -> tuple[int, int]:
    """Counts the runs of flows, which the gate holds to `run.restored`, and the conversations."""
    marked = stopped = 0
    version = control.current().policy.version
    for run in Run.objects.filter(status__in=LIVE, drill=False):
        if log.read(run.stream, last=1)[0].entry.get("outside"):
            # The agent has gone on without this record, and may hold an `allow` from it.
            runs.stop(operator, run.id, REASON)
            stopped += 1
            continue
        log.record(run.stream, event("run.restored", {}, operator.id, root=run.flow, flow=run.flow))
        approvable = (Kind.PLAN, Kind.ACTION, Kind.RESULT)
        for checkpoint in run.checkpoints.filter(closed=None, kind__in=approvable):
            decisions.withdraw(checkpoint.id, REASON, version)
        marked += 1
    return marked, stopped


def _end_access() -> int:
    """Any of these may have been taken back since the backup. Counts the tokens."""
    Session.objects.all().delete()
    for invitation in Invitation.objects.values_list("pk", flat=True):
        invitations.withdraw(operator, invitation)
    tokens = Token.objects.filter(revoked=None).values_list("pk", flat=True)
    for token in tokens:
        revoke_token(operator, token)
    return len(tokens)


def _hold_erasures() -> bool:
    """The scheduler erases during a halt too, and a hold that forbade it may have been lost."""
    if unattended := bool(retention.current().months or Outstanding.objects.exists()):
        holds.place_on_everything(operator, HOLD)
    return unattended
