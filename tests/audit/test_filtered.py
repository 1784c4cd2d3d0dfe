import io
from zipfile import ZipFile

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from audit import export, keys, log, sealer
from audit.access import operator
from audit.erasure.lock import erasing
from audit.events import event
from audit.models import Body, Entry
from audit.proof.__main__ import main
from audit.proof.archive import BadExport
from audit.proof.inclusion import fill_gap, proof_lines
from audit.proof.merkle import Frontier, leaf_hash, root_of
from audit.proof.verify import verify
from tests.audit.exports import zipped
from tests.audit.stored import erase, fill, tamper


def filtered(**conditions):
    file = io.BytesIO()
    export.export_zip(file, operator, Entry.objects.filter(**conditions), "Some \x1b[2J")
    return file


def lines_of(file):
    archive = ZipFile(file)
    return {name: archive.read(name).splitlines(keepends=True) for name in archive.namelist()}


def verified(members):
    file = zipped([(name, b"".join(lines)) for name, lines in members.items()])
    return verify(file, keys.verifier_key())


@given(st.integers(1, 70).flatmap(lambda n: st.tuples(st.just(n), st.sets(st.integers(0, n - 1)))))
def test_any_choice_of_leaves_and_its_proofs_give_the_root(choice):
    size, chosen = choice
    leaves = [leaf_hash(b"%d" % n) for n in range(size)]
    tree, placed = Frontier(), []
    for line in proof_lines(sorted(chosen), size, lambda k, n: root_of(leaves[n << k :][: 1 << k])):
        if leaf := fill_gap(tree, line, size):
            placed.append((tree.size, leaf))
            tree.append(leaf)
    assert placed == [(index, leaves[index]) for index in sorted(chosen)]
    assert (tree.size, tree.root()) == (size, root_of(leaves))


def test_a_filtered_export_holds_only_its_entries_and_few_hashes(db, monkeypatch):
    monkeypatch.setattr(export, "BATCH", 4)
    for stream, count in [("other", 250), ("mine", 10), ("other", 700), ("mine", 1), ("other", 9)]:
        fill(stream, count)
    members = lines_of(filtered(stream="mine"))
    found = verified(members)
    assert (found.entries, found.seal.size, found.filter) == (12, 971, "Some \x1b[2J")
    streams = [orjson.loads(line)["stream"] for line in members["entries.jsonl"]]
    assert streams == ["mine"] * 11 + ["log"]
    # One path alone has ten.
    assert sum(len(orjson.loads(line)["before"]) for line in members["proofs.jsonl"]) < 20


def test_a_filter_that_matches_nothing_gives_only_the_record_of_the_export(db):
    assert verify(filtered(stream="none"), keys.verifier_key()).entries == 1


def test_the_archive_and_the_verifier_say_what_a_filter_cannot_prove(db, tmp_path, capsys):
    fill("a", 3)
    file, earlier = tmp_path / "part.zip", tmp_path / "seal.txt"
    earlier.write_bytes(sealer.seal().note)
    file.write_bytes(filtered(seq=2).getvalue())
    assert b"cannot prove completeness" in ZipFile(file).read("FILTERED.txt")
    arguments = [str(file), "--key", str(keys.verifier_key())]
    assert main(arguments) == 0
    said = capsys.readouterr().out
    assert "Entries: 2." in said and "cannot prove completeness" in said and "\x1b" not in said
    assert main([*arguments, "--since", str(earlier)]) == 2
    assert "Leave out --since, or ask for a full export" in capsys.readouterr().err


def test_only_the_erasures_that_its_bodies_need_come_along(db):
    for stream in ("mine", "other"):
        fill(stream, 3)
        erase(stream, 1)
        erase(stream, 2)
    members = lines_of(filtered(stream="mine", seq=2))
    assert verified(members).erased == 1
    assert [orjson.loads(line)["seq"] for line in members["entries.jsonl"][:-1]] == [2, 5]
    assert b"other" not in b"".join(members["entries.jsonl"] + members["bodies.jsonl"])
    assert verify(filtered(stream="mine"), keys.verifier_key()).entries == 5 + 1
    Body.objects.filter(stream="mine", seq=3).delete()
    with pytest.raises(BadExport, match=r"seq 3\) has no body"):
        verify(filtered(stream="mine"), keys.verifier_key())


def test_each_change_to_a_filtered_export_is_named(db):
    fill("other", 5)
    fill("a", 3)
    file = filtered(stream="a")

    def fails(message, change):
        members = lines_of(file)
        change(members)
        with pytest.raises(BadExport, match=message):
            verified(members)

    def replace(name, line, old, new):
        return lambda m: m[name].__setitem__(line, m[name][line].replace(old, new))

    def drop_with_valid_proofs(members):
        del members["entries.jsonl"][1], members["bodies.jsonl"][1]
        members["proofs.jsonl"] = list(proof_lines([5, 7, 8], 9, sealer.subtree))

    sibling = orjson.loads(lines_of(file)["proofs.jsonl"][0])["before"][0].encode()
    fails(r"line 2 .* not the one", replace("entries.jsonl", 1, b"system", b"nobody"))
    fails(r"line 2 .* does not match its digest", replace("bodies.jsonl", 1, b":1", b":7"))
    fails("sealed root", replace("proofs.jsonl", 0, sibling, b"A" * 43 + b"="))
    for index in (b"4", b"-1", b"99", b"5.0", b"null"):
        fails(r"line 1 .* malformed", replace("proofs.jsonl", 0, b'x":5', b'x":' + index))
    fails("removed or added after", drop_with_valid_proofs)
    fails("goes on", lambda m: (m["entries.jsonl"].pop(), m["bodies.jsonl"].pop()))
    fails("last line of proofs", lambda m: m["proofs.jsonl"].pop())
    fails("FILTERED.txt was changed", lambda m: m["FILTERED.txt"].pop())
    fails("has no FILTERED.txt", lambda m: m.pop("FILTERED.txt"))
    fails("ends after line 4", lambda m: (m.pop("FILTERED.txt"), m.pop("proofs.jsonl")))


def test_an_entry_changed_in_the_database_fails_a_filtered_export(db):
    fill("a", 260)
    sealer.seal()
    tamper("UPDATE audit_entry SET line = replace(line, 'system', 'nobody') WHERE seq = 5")
    with pytest.raises(BadExport, match="sealed root"):
        verify(filtered(seq=5), keys.verifier_key())


def test_an_export_reports_progress_and_keeps_erasures_out(db, monkeypatch):
    monkeypatch.setattr(export, "BATCH", 2)
    log.record("a", *(event("tool.result", {}) for _ in range(5)))
    seen = []

    def progress(doing, done, total):
        with erasing() as allowed:
            seen.append((done, total, allowed))

    export.export_zip(io.BytesIO(), operator, Entry.objects.filter(stream="a"), "", progress)
    assert seen == sorted(seen) and (seen[0], seen[-1]) == ((0, 6, False), (6, 6, False))
    with erasing() as allowed:
        assert allowed
