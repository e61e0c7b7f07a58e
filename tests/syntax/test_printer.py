from dataclasses import replace

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from einlog.syntax import tree as t
from einlog.syntax.formatter import format_source
from einlog.syntax.parser import parse, parse_query
from einlog.syntax.printer import show

names = st.sampled_from(["a", "B", "e", "p'", "_", "input", "max", "in", "Åsa"]).map(t.Name)
numbers = (st.integers(0, 2**63 - 1) | st.floats(0, allow_infinity=False).map(abs)).map(t.Number)
leaves = names | numbers | st.text('a"\\\n\0é#−', max_size=3).map(t.Text)


def several(items, least=2):
    return st.lists(items, min_size=least, max_size=3).map(tuple)


def compounds(inner):
    def signed(first, signs):
        rest = several(st.tuples(st.sampled_from(signs), inner), 1)
        return st.builds(lambda head, tail: ((first, head), *tail), inner, rest)

    maybe = st.none() | inner
    indices = inner | st.builds(t.Dotted, inner) | st.builds(t.Virtual, inner) | st.builds(t.Slice, maybe, maybe, maybe)
    bound = several(st.tuples(names, st.none() | names), 1)
    return st.one_of(
        *(st.builds(kind, inner) for kind in (t.Group, t.Negate, t.Not)),
        *(st.builds(kind, inner, inner) for kind in (t.Power, t.Implies)),
        *(st.builds(kind, several(inner)) for kind in (t.And, t.Or, t.Array)),
        st.builds(t.Sum, signed("+", "+-")),
        st.builds(t.Product, signed("*", "*/%")),
        st.builds(t.Compare, st.tuples(inner, inner), st.tuples(st.sampled_from(["=", "<", "!="]))),
        st.builds(t.Member, inner, names),
        st.builds(t.Apply, st.just("f"), several(inner, 0), st.just(()) | st.tuples(st.tuples(st.just("k"), inner))),
        st.builds(t.Apply, st.just("score"), st.tuples(inner)),
        st.builds(t.Index, st.just("X"), several(indices, 1)),
        st.builds(t.Quantified, st.just("exists"), bound, inner),
        st.builds(t.Reduce, st.just("sum"), several(names, 1), inner, maybe),
    )


expressions = st.recursive(leaves, compounds, max_leaves=12)
statements = st.one_of(
    st.builds(t.Query, expressions),
    st.builds(t.Rule, st.just(t.Apply("P", ())), expressions),
    st.builds(t.Equation, names, st.sampled_from(["=", "min="]), expressions, st.none() | expressions),
)


def ungrouped(value):
    if isinstance(value, t.Group):
        return ungrouped(value.inner)
    if isinstance(value, t.Node):
        return replace(value, **{name: ungrouped(getattr(value, name)) for name in value.__match_args__})
    return tuple(map(ungrouped, value)) if isinstance(value, tuple) else value


@settings(max_examples=300, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(statements)
def test_any_tree_survives_printing_and_formatting(statement):
    [parsed] = parse(show(statement))
    assert ungrouped(parsed) == ungrouped(statement)
    assert parse(show(parsed)) == (parsed,)
    formatted = format_source(show(parsed))
    assert format_source(formatted) == formatted


def test_parentheses_appear_only_where_needed():
    total, some = parse_query("a + b").body, parse_query("exists y: P(y)").body
    assert show(t.Product((("*", t.Name("W")), ("*", total)))) == "W (a + b)"
    assert show(t.And((some, some))) == "(exists y: P(y)), exists y: P(y)"
