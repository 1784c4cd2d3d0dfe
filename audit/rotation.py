"""Replacing the key that signs seals, and after a restore its origin too (docs/proof.md)."""

import secrets

import orjson
from django.db import transaction

from audit import keys, log, sealer
from audit.access import Actor, Role
from audit.errors import TooLarge
from audit.events import event
from audit.files import write_private
from audit.key_files import KEY_BYTES, path
from audit.models import Entry, KeyRecord
from audit.proof.handovers import MAX_HANDOVERS, sign_handover, sign_restore
from audit.proof.notes import Seal, SignerKey, VerifierKey, sign_seal
from audit.values import Json

STREAM = "keys"
ROTATED = "key.rotated"
RESTORED = "log.restored"


def rotate(by: Actor) -> VerifierKey:
    """The commit decides. Before it the old key stands; after it, `keys.held` finishes the job."""
    by.require(Role.ADMIN)
    sealer.seal()
    with keys.held():
        if log.head_of(STREAM).seq >= MAX_HANDOVERS:
            raise TooLarge(f"A log's key can be rotated at most {MAX_HANDOVERS:,} times.")
        retired, old, last = str(keys.verifier_key()), keys.signer_key(), keys.last_seal()
        new = SignerKey(old.name, secrets.token_bytes(KEY_BYTES))
        keys.keep(keys.NEXT_KEY, new)
        # Signed by both, the last seal can be read whichever key a crash leaves in force.
        write_private(path(keys.LAST_SEAL), sign_seal(last.size, last.root, old, new).note)
        with transaction.atomic():
            KeyRecord.objects.filter(verifier=retired).update(verifier=str(new.verifier()))
            # In the entry, which is permanent: every later export needs it.
            handover = sign_handover(old, new, last)
            log.record(STREAM, event(ROTATED, {}, by.id, handover=handover))
    sealer.seal()
    return new.verifier()


def change_origin(by: Actor, old: SignerKey, kept: Seal, cited: Seal, **body: Json) -> VerifierKey:
    """Last in the transaction that fills an empty database from a backup."""
    new = keys.for_new_origin()
    KeyRecord.objects.filter(verifier=str(old.verifier())).update(verifier=str(new.verifier()))
    handover = sign_restore(old, new, kept, cited)
    body["seal"] = cited.note.decode()
    log.record(STREAM, event(RESTORED, body, by.id, handover=handover))
    keys.keep(keys.SEAL_KEY, new)
    write_private(path(keys.LAST_SEAL), sign_seal(kept.size, kept.root, new).note)
    return new.verifier()


def handovers(seal: Seal) -> list[str]:
    """Those that lead to the key of `seal`, oldest first."""
    found = Entry.objects.filter(stream=STREAM, type__in=[ROTATED, RESTORED])
    found = found.filter(leaf__index__lt=seal.size)
    lines = found.order_by("seq").values_list("line", flat=True)
    return [orjson.loads(line)["handover"] for line in lines]
