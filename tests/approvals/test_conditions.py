import cel
from hypothesis import given
from hypothesis import strategies as st

from approvals.policy.conditions import evaluate_all

CONDITIONS = [
    *("args.a > 1", "args.b == 2", "has(args.c)", "args.size > 1", "args.a / 2 == 1"),
    *("args.size() == 2", "args.size // of all\n () == 2", "size(args) > 1", "args . b == 2"),
    *("args['b'] == 2", "'c' in args", "args.all(k, k != 'b')", "args.exists (k, k == 'c')"),
    *("args == {'a': 2}", "[args].exists(x, has(x.b))", "facts.args.b == 2", "'args.a' != ''"),
]


def alone(source, context):
    try:
        return cel.evaluate(source, context)
    except Exception:
        return None


@given(
    st.lists(st.sampled_from(CONDITIONS), min_size=1, max_size=3),
    st.dictionaries(st.sampled_from(["a", "b", "c", "size"]), st.integers(1, 3)),
)
def test_leaving_out_what_no_condition_reads_changes_no_answer(sources, arguments):
    context = {"args": arguments, "facts": {"args": {"b": 2}}}
    assert evaluate_all(tuple(sources), context) == [alone(each, context) for each in sources]
