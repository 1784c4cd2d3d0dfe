"""One attempt to hand a seal to a folder, a webhook, a mail server or a timestamp authority."""

import time
from base64 import b64encode
from collections.abc import Callable
from typing import NamedTuple

import orjson
import rfc3161_client as rfc3161

from audit.files import write_private
from audit.proof.handovers import as_lines
from audit.proof.notes import Seal
from audit.sending import TIMEOUT, Undelivered, mail, posted
from audit.witness.destinations import Destinations

MAX_REPLY_BYTES = 2**20
LETTER = """\
This seal covers the first {seal.size} entries of the log {seal.origin}.

Keep the attachments where the log's operator cannot change them. To show that a later export
still holds this history:

    oversight audit verify EXPORT.zip --key KEY --since {name}.txt
"""


class Parcel(NamedTuple):
    seal: Seal
    handovers: list[str]
    timestamp: bytes = b""

    @property
    def name(self) -> str:
        """With the root in it, so that the seal of a rewritten history replaces no other."""
        return f"seal-{self.seal.size:012}-{self.seal.root.hex()[:16]}"

    def files(self) -> dict[str, bytes]:
        """The seal comes last, so that whoever waits for it finds the others."""
        lines = as_lines(self.handovers)
        parts = {"handovers.jsonl": lines, "tsr": self.timestamp, "txt": self.seal.note}
        return {f"{self.name}.{ending}": content for ending, content in parts.items() if content}


def to_folder(parcel: Parcel, to: Destinations) -> None:
    # It is not created: an absent folder is usually a share that is not mounted.
    if not to.folder or not to.folder.is_dir():
        raise Undelivered("The folder does not exist.")
    try:
        for name, content in parcel.files().items():
            write_private(to.folder / name, content)
            (to.folder / name).chmod(0o644)
    except OSError as error:
        raise Undelivered(f"The folder cannot be written: {error.strerror}.") from None


def to_webhook(parcel: Parcel, to: Destinations) -> None:
    content = {
        "origin": parcel.seal.origin,
        "size": parcel.seal.size,
        "seal": parcel.seal.note.decode(),
        "handovers": parcel.handovers,
        "timestamp": b64encode(parcel.timestamp).decode() or None,
    }
    with posted(to.webhook, "application/json", orjson.dumps(content)):
        pass


def by_mail(parcel: Parcel, to: Destinations) -> None:
    subject = f"Seal of {parcel.seal.origin} at {parcel.seal.size} entries"
    letter = LETTER.format(seal=parcel.seal, name=parcel.name)
    # As bytes: a text attachment has its line ends converted, which breaks the signature.
    files = [(*file, "application/octet-stream") for file in parcel.files().items()]
    assert to.mail
    causes = []
    for recipient in to.mail_to:
        try:
            mail(to.mail, recipient, subject, letter, attachments=files)
        except Undelivered as error:
            causes.append(error)
    if causes:
        raise causes[0]


def timestamp_of(seal: Seal, to: Destinations) -> bytes:
    """An RFC 3161 reply whose imprint, nonce, certificate chain and key usage were checked."""
    request = rfc3161.TimestampRequestBuilder(seal.note, rfc3161.HashAlgorithm.SHA256).build()
    reply, deadline = b"", time.monotonic() + TIMEOUT
    with posted(to.tsa, "application/timestamp-query", request.as_bytes()) as response:
        for chunk in response.iter_raw():
            reply += chunk
            if len(reply) > MAX_REPLY_BYTES or time.monotonic() > deadline:
                raise Undelivered("The reply is too long or too slow.")
    verifier = rfc3161.VerifierBuilder(roots=list(to.tsa_roots), nonce=request.nonce).build()
    try:
        verifier.verify_message(rfc3161.decode_timestamp_response(reply), seal.note)
    except rfc3161.VerificationError as error:
        cause = str(error).partition(":")[0].rstrip(".")
        raise Undelivered(f"The timestamp was refused. {cause}.") from None
    except ValueError:
        raise Undelivered("The reply is a refusal, or not a timestamp.") from None
    return reply


CARRIERS: dict[str, Callable[[Parcel, Destinations], None]] = {
    "folder": to_folder,
    "webhook": to_webhook,
    "mail": by_mail,
}
