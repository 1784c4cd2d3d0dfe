"""Gives committed entries their place in the tree and signs its head (docs/proof.md)."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

from django.db import connection, transaction

from audit import key_files, keys
from audit.errors import Refused
from audit.files import write_private
from audit.models import KeyRecord, Node
from audit.proof.merkle import Frontier, Subtree, leaf_hash, root_of
from audit.proof.notes import Seal, sign_seal
from audit.statements import Row

BATCH = 2000
# Subtrees of 256 leaves and more are stored; smaller ones are hashed again when needed.
STORED_LEVEL = 8

TREE_SIZE = 'SELECT coalesce(max("index") + 1, 0) FROM audit_leaf'
# The ids of some leaves lie close together, so their entries can be read as a range. The sums keep
# the planner from searching the index of every leaf.
_ID = '(SELECT {}(entry_id + 0) FROM audit_leaf WHERE "index" >= ? AND "index" < ?)'
AMONG_THEIR_IDS = f"BETWEEN {_ID.format('min')} AND {_ID.format('max')}"
BACKLOG = f"SELECT ({TREE_SIZE}), (SELECT max(entry_id) FROM audit_unsealed)"
# Appends to a stream wait for each other, so within a stream ids rise with sequence numbers.
PLACE = f"""
    INSERT INTO audit_leaf ("index", entry_id)
    SELECT ({TREE_SIZE}) + row_number() OVER (ORDER BY entry_id) - 1, entry_id
    FROM (SELECT entry_id FROM audit_unsealed WHERE entry_id <= %s ORDER BY entry_id LIMIT %s) batch
    RETURNING entry_id"""
# A lower id may have committed since PLACE read the queue. It has no leaf, so it stays queued.
DEQUEUE = """
    DELETE FROM audit_unsealed WHERE entry_id <= %s
    AND (SELECT 1 FROM audit_leaf l WHERE l.entry_id = audit_unsealed.entry_id) IS NOT NULL"""
READ_LINES = """
    SELECT (SELECT line FROM audit_entry e WHERE e.id = l.entry_id)
    FROM audit_leaf l WHERE l."index" >= %s AND l."index" < %s ORDER BY l."index" """
READ_NODE = 'SELECT hash FROM audit_node WHERE level = %s AND "index" = %s'


class Inconsistent(Refused):
    """The database no longer holds the history that was sealed."""

    status = 409
    code = "inconsistent"

    def __init__(self, cause: str) -> None:
        super().__init__(f"The log is not being sealed: {cause}.")
        self.sentence = f"{cause[0].upper()}{cause[1:]}."


def seal() -> Seal:
    """Returns a seal that covers every entry committed before the call."""
    if connection.in_atomic_block:
        raise RuntimeError("Only a committed tree may be signed: call seal() outside transactions.")
    with keys.held():
        last = keys.last_seal()
        size, newest = query(BACKLOG)[0]
        if size == last.size and newest is None:
            return last
        keys.verifier_key()
        tree = sealed_tree(last, size)
        if newest is not None:
            _place(newest)
        _extend(tree, query(TREE_SIZE)[0][0])
        sealed = sign_seal(tree.size, tree.root(), keys.signer_key())
        write_private(key_files.path(keys.LAST_SEAL), sealed.note)
        return sealed


def subtree(level: int, index: int) -> bytes:
    """The sealed tree as `merkle.inclusion_proof` and `merkle.consistency_proof` read it."""
    start, stop = index << level, (index + 1) << level
    if level < STORED_LEVEL:
        return root_of(leaf_hashes(start, stop))
    try:
        [(stored,)] = query(READ_NODE, level, index)
        return bytes.fromhex(stored)
    except ValueError:
        raise Inconsistent(f"the hash of entries {start + 1} to {stop} is gone") from None


def subtrees(size: int) -> Subtree:
    """`subtree` for a walk from left to right, which then reads each entry at most once."""
    width = 1 << STORED_LEVEL
    block = lru_cache(1)(lambda start: leaf_hashes(start, min(start + width, size)))

    def read(level: int, index: int) -> bytes:
        if level >= STORED_LEVEL:
            return subtree(level, index)
        offset = (index << level) % width
        return root_of(block((index << level) - offset)[offset : offset + (1 << level)])

    return read


def query(sql: str, *params: int | str) -> list[Row]:
    """Planned afresh: a plan prepared while the log was small would scan it for every entry."""
    with connection.cursor() as cursor:
        cursor.execute(sql, params)
        return list(cursor.fetchall()) if cursor.description else []


def sealed_tree(last: Seal, size: int) -> Frontier:
    """Whatever is grown from the result extends the last seal, whatever the database holds."""
    if size < last.size:
        raise Inconsistent(
            f"the last seal covers {last.size} entries and the database's tree has {size}, "
            "so the database was cut short, replaced or restored from an older backup"
        )
    tree = Frontier.load(last.size, subtrees(last.size))
    if tree.root() != last.root:
        raise Inconsistent(
            f"the database's first {last.size} entries are not those that the last seal covers, "
            "so they were rewritten"
        )
    return tree


def _place(newest: int) -> None:
    """Stops at the id `newest`, so that busy writers cannot put the signature off for ever."""
    while True:
        with transaction.atomic():
            # Sealers on other machines do not share the lock file.
            KeyRecord.objects.select_for_update().first()
            placed = query(PLACE, newest, BATCH)
            if placed:
                query(DEQUEUE, max(placed)[0])
        if len(placed) < BATCH:
            return


def _extend(tree: Frontier, size: int) -> None:
    """Reads committed leaves, so it also takes up those of a sealer that died before signing."""
    while tree.size < size:
        nodes = list(grow(tree, leaf_hashes(tree.size, min(tree.size + BATCH, size))))
        Node.objects.bulk_create(
            nodes, update_conflicts=True, unique_fields=["level", "index"], update_fields=["hash"]
        )


def grow(tree: Frontier, leaves: Iterable[bytes]) -> Iterator[Node]:
    """Appends the leaves, and gives the subtrees that they complete and the database stores."""
    for leaf in leaves:
        for level, root in enumerate(tree.append(leaf)[STORED_LEVEL:], STORED_LEVEL):
            yield Node(level=level, index=(tree.size >> level) - 1, hash=root.hex())


def leaf_hashes(start: int, stop: int) -> list[bytes]:
    lines = [line for (line,) in query(READ_LINES, start, stop) if line is not None]
    if len(lines) != stop - start:
        raise Inconsistent(f"some of the entries {start + 1} to {stop} were deleted")
    return [leaf_hash(line.encode()) for line in lines]
