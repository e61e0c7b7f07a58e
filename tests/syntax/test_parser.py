from pathlib import Path

import pytest

from einlog.diagnostics import ProgramError, SeveralErrors
from einlog.syntax import lexer
from einlog.syntax import tree as t
from einlog.syntax.formatter import format_source
from einlog.syntax.parser import parse, parse_query
from einlog.syntax.printer import show

CASES = [p for p in sorted(Path(__file__).parents[1].glob("conformance/cases/*.tl")) if p.stem != "error_syntax"]
a, b, c, one, two = t.Name("a"), t.Name("b"), t.Name("c"), t.Number(1), t.Number(2)


def times(*factors):
    return t.Product(tuple(("*", factor) for factor in factors))


def nodes(value):
    if isinstance(value, t.Node):
        yield value
        value = tuple(getattr(value, name) for name in value.__match_args__)
    if isinstance(value, tuple):
        for item in value:
            yield from nodes(item)


EXPRESSIONS = {
    "-a^2": t.Negate(t.Power(a, two)),
    "a^b^-c": t.Power(a, t.Power(b, t.Negate(c))),
    "-a b": times(t.Negate(a), b),
    "a / b c": t.Product((("*", a), ("/", b), ("*", c))),
    "a -1": t.Sum((("+", a), ("-", one))),
    "a(b)": t.Apply("a", (b,)),
    "a (b)": times(a, t.Group(b)),
    "a<-1": t.Compare((a, t.Negate(one)), ("<",)),
    "a < b <= c": t.Compare((a, b, c), ("<", "<=")),
    "X[:-1, ::2]": t.Index("X", (t.Slice(None, t.Negate(one)), t.Slice(None, None, two))),
    "X[*a+1, b., in]": t.Index("X", (t.Virtual(t.Sum((("+", a), ("+", one)))), t.Dotted(b), t.Name("in"))),
    "[1., .5, +1, 1e−3,]": t.Array((t.Number(1.0), t.Number(0.5), one, t.Number(0.001))),
    "!a, b; c": t.Or((t.And((t.Not(a), b)), c)),
    "a -> b -> c": t.Implies(a, t.Implies(b, c)),
    "a, forall b in D: b, c": t.And((a, t.Quantified("forall", ((b, t.Name("D")),), t.And((b, c))))),
    "f(a, key=b)": t.Apply("f", (a,), (("key", b),)),
    "score(a = b, c)": t.Apply("score", (t.And((t.Compare((a, b), ("=",)), c)),)),
    "sum(a, b: c if a, b)": t.Reduce("sum", (a, b), c, t.And((a, b))),
    "(a, b) = argmax(c: c)": t.Compare((t.Group(t.And((a, b))), t.Reduce("argmax", (c,), c)), ("=",)),
    "-9223372036854775808": t.Negate(t.Number(2**63)),
    r'"−\"\\\n\ud83d\ude00e\u0301 // x"': t.Text('−"\\\n😀é // x'),
    "Zoe\u0308′ ∗ हिन्दी": times(t.Name("Zoë'"), t.Name("हिन्दी")),
}


@pytest.mark.parametrize(("text", "expected"), EXPRESSIONS.items())
def test_expression(text, expected):
    assert repr(parse_query(text).body) == repr(expected)


STATEMENTS = {
    "P(a) :- b.": t.Rule(t.Apply("P", (a,)), b),
    "P(a)←\r\n b": t.Rule(t.Apply("P", (a,)), b),
    "\ufeffP(a), // more\n P[b]": t.Facts((t.Apply("P", (a,)), t.Index("P", (b,)))),
    "score(a, b)": t.Facts((t.Apply("score", (a, b)),)),
    "output[a] = 1.": t.Equation(t.Index("output", (a,)), "=", one),
    "input(a) <- b": t.Rule(t.Apply("input", (a,)), b),
    "domain = 1": t.Equation(t.Name("domain"), "=", one),
    "output max= a if\n b": t.Equation(t.Name("output"), "max=", a, b),
    'table("f", header=a) = b': t.Write("f", b, (("header", a),)),
    "domain D = {a,\n1}": t.DomainDeclaration("D", elements=(a, one)),
    "param W[a] = 1": t.TensorDeclaration("param", t.Index("W", (a,)), one),
    "logic godel": t.LogicDeclaration("godel"),
    "maximize a with sgd, steps=1, batch b=2, keep min c": t.Objective(
        "maximize", a, t.Apply("sgd", ()), (("steps", one),), ((b, two),), ("min", c)
    ),
    "X[a]<-1?": t.Query(t.Compare((t.Index("X", (a,)), t.Negate(one)), ("<",))),
}


@pytest.mark.parametrize(("text", "expected"), STATEMENTS.items())
def test_statement(text, expected):
    assert parse(text) == (expected,)
    assert parse(show(expected)) == (expected,)
    assert all(node.span for node in nodes(parse(text)))


def test_statements_share_a_line():
    assert parse("P(1).P(2). a = 1. b = 2.5. a? b?") == parse("P(1)\nP(2)\na = 1\nb = 2.5\na?\nb?")


def test_spans_and_query_text():
    equation, query = parse("# é\r\nY = é + Foo[i]\nY,  Z ?", "m.tl")
    assert equation.body.terms[1][1].span == ("m.tl", 2, 9, 6, "Y = é + Foo[i]")
    assert query.text == "Y,  Z"


FAULTS = {
    "Born(Ada, 1815-12-10)": 'write the date as "1815-12-10"',
    "Ready.": "Ready() to state a fact, or Ready?",
    "Y = X [i]": "remove the space",
    "P (x) <- Q(x)": "remove the space",
    "Y[i] <- Q(i)": "Y(...) <-",
    "P(x) <- Q(x)?": "a rule is not a query",
    "Y = [1 2]": "side by side",
    "Y = 1_000": "not a number",
    "Y = a ** 2": "x^2",
    "Y = x²": "write ^2",
    "Y = np.exp(x)": "between two operands",
    "Y = A[i] . B[i]": "between two operands",
    "Y = 2. X[i]": "may or may not",
    "W[0] = 1, W[1] = 2": "second `=`",
    "Y -= 1": "logsumexp=",
    "Y = a\n+ b": "line above",
    "Y = (a": "never closed",
    "Y = a)": "closes nothing",
    "Y = a /* b": "comment is never closed",
    'Y = "a': "not closed",
    r'Y = "C:\data"': "no escape",
    r'Y = "\ud800"': "surrogate",
    "P('a')": "double quotes",
    "Y = a\u200b": "U+200B",
    "Y = 9223372036854775808": "64 bits",
    "Y = 1 - 9223372036854775808": "64 bits",
    "Y = " + "9" * 5000: "64 bits",
    "Y = 1e999": "too large",
    "Y = f(a=1, a=2)": "twice",
    "P(x, or)": "reserved",
}


@pytest.mark.parametrize(("text", "words"), FAULTS.items(), ids=[text[:30] for text in FAULTS])
def test_fault(text, words):
    with pytest.raises(ProgramError) as caught:
        parse(text)
    assert words in str(caught.value)
    assert caught.value.span and caught.value.fix


def test_faults_are_reported_together():
    with pytest.raises(SeveralErrors) as caught:
        parse('P(a, b\nQ(1)\nY = * 2\nZ = "a\nR(2)\nW = $')
    assert [error.span[1:3] for error in caught.value.errors] == [(1, 2), (3, 5), (4, 5), (6, 5)]


@pytest.mark.parametrize("text", ["", "a? b?", "P(x) <- Q(x)"])
def test_not_one_query(text):
    with pytest.raises(ProgramError):
        parse_query(text)


@pytest.mark.parametrize(
    "shape", ["(@)", "[@]", "f(@)", "X[*@.]", "X[:@]", "-@", "not @", "a^@", "a -> @", "exists x: @", "sum(i: @)",
              "f(k=@)", "(@^2 a + b < c, d or e -> f)"]
)  # fmt: skip
def test_nesting_is_refused_before_the_stack_runs_out(shape):
    def nested(depth):
        left, right = shape.split("@")
        return f"Y = {left * depth}a{right * depth}"

    with pytest.raises(ProgramError, match="nest more than 100"):
        parse(nested(3000))
    for depth in range(101, 5, -1):
        try:
            statements = parse(nested(depth))
        except ProgramError:
            continue
        assert parse(show(statements[0])) == statements
        return
    pytest.fail("even a shallow statement is refused")


def test_long_is_not_deep():
    assert len(parse("Y = " + " + ".join(["a b"] * 3000))[0].body.terms) == 3000


def test_size_limit():
    with pytest.raises(ProgramError, match="the limit is"):
        parse(" " * (lexer.MAX_CHARACTERS + 1))


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_conformance_programs_survive_printing_and_formatting(path):
    source = path.read_text(encoding="utf-8")
    statements = parse(source)
    assert all(node.span for node in nodes(statements))
    assert parse("\n".join(map(show, statements))) == statements
    formatted = format_source(source)
    assert format_source(formatted) == formatted
