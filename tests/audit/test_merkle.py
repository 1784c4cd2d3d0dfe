import json
from base64 import b64decode
from contextlib import nullcontext
from hashlib import sha256

import pytest
from hypothesis import given
from hypothesis import strategies as st

from audit.proof import merkle
from audit.proof.merkle import BadProof, Frontier
from tests.support.shared import shared_data

LEAVES = [merkle.leaf_hash(b"%d" % number) for number in range(140)]
OTHER = merkle.leaf_hash(b"other")


def split(leaves):
    return max(2**power for power in range(len(leaves)) if 2**power < len(leaves))


def naive_root(leaves):
    if len(leaves) < 2:
        return leaves[0] if leaves else sha256(b"").digest()
    k = split(leaves)
    return sha256(b"\1" + naive_root(leaves[:k]) + naive_root(leaves[k:])).digest()


def naive_inclusion(index, leaves):
    if len(leaves) == 1:
        return []
    k = split(leaves)
    if index < k:
        return [*naive_inclusion(index, leaves[:k]), naive_root(leaves[k:])]
    return [*naive_inclusion(index - k, leaves[k:]), naive_root(leaves[:k])]


def naive_consistency(old, leaves, known=True):
    if old == len(leaves):
        return [] if known else [naive_root(leaves)]
    k = split(leaves)
    if old <= k:
        return [*naive_consistency(old, leaves[:k], known), naive_root(leaves[k:])]
    return [*naive_consistency(old - k, leaves[k:], False), naive_root(leaves[:k])]


def subtrees(leaves):
    return lambda level, index: naive_root(leaves[index << level : (index + 1) << level])


def spoiled(proof):
    yield [*proof, OTHER]
    for at in range(len(proof)):
        yield proof[:at] + proof[at + 1 :]
        yield [*proof[:at], OTHER, *proof[at + 1 :]]


def vectors(name):
    return json.loads(shared_data(f"vectors/rfc6962/{name}.json").read_text())


def cases(name):
    found = vectors(name)
    assert {case["wantErr"] for case in found} == {True, False}
    for case in found:
        proof = [b64decode(each) for each in case["proof"] or []]
        yield case, proof, pytest.raises(BadProof) if case["wantErr"] else nullcontext()


def published_leaves():
    return [merkle.leaf_hash(bytes.fromhex(each)) for each in vectors("roots")["leaves_hex"]]


places = st.integers(1, len(LEAVES)).flatmap(lambda n: st.tuples(st.integers(0, n - 1), st.just(n)))


def test_published_roots():
    leaves, published = published_leaves(), vectors("roots")
    assert [leaf.hex() for leaf in leaves] == published["leaf_hashes_hex"]
    assert [merkle.root_of(leaves[:n]).hex() for n in range(9)] == published["roots_hex_by_size"]


def test_published_inclusion_proofs():
    for case, proof, outcome in cases("inclusion"):
        place = case["leafIdx"], case["treeSize"]
        with outcome:
            merkle.verify_inclusion(
                *place, b64decode(case["leafHash"]), proof, b64decode(case["root"])
            )
        if not case["wantErr"]:
            assert merkle.inclusion_proof(*place, subtrees(published_leaves())) == proof


def test_published_consistency_proofs():
    for case, proof, outcome in cases("consistency"):
        sizes = case["size1"], case["size2"]
        with outcome:
            merkle.verify_consistency(
                *sizes, proof, b64decode(case["root1"]), b64decode(case["root2"])
            )
        if not case["wantErr"]:
            assert merkle.consistency_proof(*sizes, subtrees(published_leaves())) == proof


@given(places)
def test_a_loaded_frontier_grows_like_the_naive_tree(place):
    start, size = place
    tree = Frontier.load(start, subtrees(LEAVES))
    assert tree.root() == naive_root(LEAVES[:start])
    for leaf in LEAVES[start:size]:
        for level, root in enumerate(tree.append(leaf)):
            assert root == naive_root(LEAVES[tree.size - 2**level : tree.size])
    assert tree.root() == naive_root(LEAVES[:size])


@given(places)
def test_only_the_true_inclusion_proof_verifies(place):
    index, size = place
    root, proof = naive_root(LEAVES[:size]), merkle.inclusion_proof(*place, subtrees(LEAVES))
    assert proof == naive_inclusion(index, LEAVES[:size])
    merkle.verify_inclusion(index, size, LEAVES[index], proof, root)
    for wrong in [
        *((index, size, LEAVES[index], each, root) for each in spoiled(proof)),
        (index, size, OTHER, proof, root),
        (index + 1, size, LEAVES[index], proof, root),
        (index - 1, size, LEAVES[index], proof, root),
    ]:
        with pytest.raises(BadProof):
            merkle.verify_inclusion(*wrong)


@given(places)
def test_only_the_true_consistency_proof_verifies(place):
    old, size = place[0] + 1, place[1]
    old_root, root = naive_root(LEAVES[:old]), naive_root(LEAVES[:size])
    proof = merkle.consistency_proof(old, size, subtrees(LEAVES))
    assert proof == naive_consistency(old, LEAVES[:size])
    merkle.verify_consistency(old, size, proof, old_root, root)
    for wrong in [
        *((old, size, each, old_root, root) for each in spoiled(proof)),
        (old, size, proof, OTHER, root),
        (old, size, proof, old_root, OTHER),
        (size + 1, size, proof, old_root, root),
        (0, size, proof, old_root, root),
    ]:
        with pytest.raises(BadProof):
            merkle.verify_consistency(*wrong)
