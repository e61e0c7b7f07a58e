"""What is measured: the shared workloads, and variations that check that their speed is general."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Case:
    """`program` names a workload or is source text. An input is a file of the shared data, or `@name` of `datasets`.

    Where `count` is None, every engine must agree with the first. A variation's time is also shown over that of the
    case it is `like`. `numbers` says whether the keys are integers.
    """

    name: str
    group: str
    program: str
    inputs: dict[str, str]
    count: int | None = None
    numbers: bool = True
    peers: tuple[str, ...] = ("souffle",)
    like: str | None = None
    sql: str | None = field(default=None, repr=False)


_CLOSURE = """WITH RECURSIVE P(x, y) AS (SELECT c0, c1 FROM Edge UNION SELECT x, c1 FROM P JOIN Edge ON y = c0)
SELECT count(*) FROM P"""
_LABELLED = """WITH RECURSIVE P(x, r, y) AS (
SELECT c0, c1, c2 FROM Edge UNION SELECT x, r, c2 FROM P JOIN Edge ON y = c0 AND r = c1) SELECT count(*) FROM P"""
_GENERATION = """WITH RECURSIVE S(a, b) AS (SELECT l.c1, r.c1 FROM Edge l JOIN Edge r ON l.c0 = r.c0 AND l.c1 <> r.c1
UNION SELECT l.c1, r.c1 FROM S JOIN Edge l ON a = l.c0 JOIN Edge r ON b = r.c0) SELECT count(*) FROM S"""
_CLIQUES = """SELECT count(*) FROM Edge ab JOIN Edge ac ON ab.c0 = ac.c0 JOIN Edge bc ON bc.c0 = ab.c1 AND bc.c1 = ac.c1
JOIN Edge ad ON ad.c0 = ab.c0 JOIN Edge bd ON bd.c0 = ab.c1 AND bd.c1 = ad.c1
JOIN Edge cd ON cd.c0 = ac.c1 AND cd.c1 = ad.c1"""
_LIVENESS = """WITH RECURSIVE L(v, p) AS (SELECT c0, c1 FROM Used UNION SELECT v, Edge.c0 FROM L
JOIN Edge ON p = Edge.c1
ANTI JOIN Defined ON Defined.c0 = v AND Defined.c1 = Edge.c0) SELECT count(*) FROM L"""

_GNUTELLA_4, _GNUTELLA_9 = {"Edge": "graphs/p2p-Gnutella04.tsv"}, {"Edge": "graphs/p2p-Gnutella09.tsv"}
_FACEBOOK, _ROADS = {"Edge": "graphs/ego-Facebook.tsv"}, {"Edge": "graphs/TG.cedge.tsv"}
_POINTS = {
    name: f"hmmer/{name}.tsv"
    for name in ("HeapAlloc", "StackAlloc", "Global", "DirectFlow", "ExtReturn", "Load", "Store")
}


def _polonius(**files):
    return {name: f"polonius_clap/{file}.tsv" for name, file in {"Edge": "cfg_edge", **files}.items()}


_MOVED = _polonius(Moved="path_moved_at_base", Assigned="path_assigned_at_base")
_LIVE = _polonius(Used="var_used_at", Defined="var_defined_at")
_BOTH = ("souffle", "duckdb")

_WORKLOADS = [
    Case("closure", "large", "closure", _GNUTELLA_4, 47_059_527, peers=_BOTH, sql=_CLOSURE),
    Case("same_generation", "large", "same_generation", _GNUTELLA_9, 62_056_583),
    Case(
        "labelled_closure",
        "large",
        "labelled_closure",
        {"Edge": "wn18rr/train.tsv"},
        24_375_837,
        False,
        _BOTH,
        sql=_LABELLED,
    ),
    Case("points_to", "large", "points_to", _POINTS, 212_238_790, False),
    Case("moved", "large", "moved", _MOVED, 291_276_739, False),
    Case("cliques", "large", "cliques", _FACEBOOK, 30_004_668, peers=_BOTH, sql=_CLIQUES),
    Case(
        "closure of hypernyms", "small", "closure", {"Edge": "wn18rr/hypernym.tsv"}, 262_055, False, _BOTH, sql=_CLOSURE
    ),
    Case("closure of roads", "small", "closure", _ROADS, 481_121, peers=_BOTH, sql=_CLOSURE),
    Case("same_generation of roads", "small", "same_generation", _ROADS, 608_090, peers=_BOTH, sql=_GENERATION),
    Case("liveness", "small", "liveness", _LIVE, 329_734, False, _BOTH, sql=_LIVENESS),
    Case(
        "shortest_paths", "paths", "shortest_paths", {"Segment": "graphs/TG.weighted.tsv"}, 3_342_129, peers=("scipy",)
    ),
]


def _rewritten(name, like, program, inputs=None):
    """A workload written another way, which must give the same count."""
    [base] = [case for case in _WORKLOADS if case.name == like]
    return Case(f"{like}, {name}", "rewritten", program, inputs or base.inputs, base.count, peers=(), like=like)


_REWRITTEN = [
    _rewritten(
        "right-linear", "closure", "Path(x, y) <- Edge(x, y)\nPath(x, z) <- Edge(x, y), Path(y, z)\nPath(x, y)?"
    ),
    _rewritten(
        "swapped columns", "closure", "Path(y, x) <- Edge(x, y)\nPath(z, x) <- Edge(y, z), Path(y, x)\nPath(x, y)?"
    ),
    _rewritten("non-linear", "closure", "Path(x, y) <- Edge(x, y)\nPath(x, z) <- Path(x, y), Path(y, z)\nPath(x, y)?"),
    _rewritten("string keys", "closure", "closure", {"Edge": "@strings"}),
    _rewritten(
        "shuffled atoms, swapped columns",
        "same_generation",
        "Same(y, x) <- x != y, Edge(p, y), Edge(p, x)\nSame(y, x) <- Edge(b, y), Edge(a, x), Same(b, a)\nSame(x, y)?",
    ),
    _rewritten(
        "right-linear, label last",
        "labelled_closure",
        "Path(x, y, r) <- Edge(x, r, y)\nPath(x, z, r) <- Edge(x, r, y), Path(y, z, r)\nPath(x, y, r)?",
    ),
    _rewritten(
        "shuffled atoms, swapped columns",
        "points_to",
        """Points(o, v) <- HeapAlloc(v, o) or StackAlloc(v, o) or Global(v, o)
Points(o, to) <- Points(o, from), DirectFlow(from, to)
Points(o, to) <- Points(o, from), ExtReturn(from, to)
Points(o, to) <- Holds(o, cell), Load(to, address), Points(cell, address)
Holds(o, cell) <- Points(o, from), Points(cell, address), Store(from, address)
Alias(v, w) <- Points(o, w), Points(o, v)
Alias(v, w)?""",
    ),
    _rewritten(
        "shuffled atoms, swapped columns",
        "moved",
        "Gone(p, v) <- Moved(v, p)\nGone(q, v) <- not Assigned(v, q), Edge(p, q), Gone(p, v)\nGone(p, v)?",
    ),
    _rewritten(
        "shuffled atoms, swapped columns",
        "cliques",
        "Clique(d, b, a, c) <- Edge(c, d), Edge(a, b), Edge(b, d), Edge(a, c), Edge(a, d), Edge(b, c)\n"
        "Clique(a, b, c, d)?",
    ),
]

_NON_LINEAR = "Path(x, y) <- Edge(x, y), x != y\nPath(x, z) <- Path(x, y), Path(y, z), x != z\nPath(x, y)?"
_FLOWS = """Flow(x, x) <- DirectFlow(x, y) or DirectFlow(y, x)
Flow(y, x) <- DirectFlow(x, y)
Flow(x, y) <- Flow(x, z), Flow(z, y)
Memory(x, w) <- Load(x, y), Value(y, z), Load(w, z)
Value(x, y) <- Flow(x, z), Flow(y, z)
Value(x, y) <- Flow(x, z), Memory(z, w), Flow(y, w)
Value(x, y)?"""
_DOWNSTREAM = """Path(x, y) <- Edge(x, y)
Path(x, z) <- Path(x, y), Edge(y, z)
Together(x, y) <- Path(x, y), Path(y, x)
Together(x, y)?"""
_REACH = "Reach(x) <- Edge(0, x)\nReach(y) <- Reach(x), Edge(x, y)\nReach(x)?"
_TRIANGLES = "Triangle(a, b, c) <- Edge(a, b), Edge(b, c), Edge(a, c)\nTriangle(a, b, c)?"
_MANY_RULES = "\n".join(
    [
        "P0(x, y) <- Edge(x, y)",
        *(f"P{n + 1}(x, z) <- P{n}(x, y), Edge(y, z)" for n in range(49)),
        "P0(x, z) <- P49(x, y), Edge(y, z)",
        *(f"Q{n}(x, z) <- P{n}(x, y), Edge(z, y), not P{(n + 1) % 50}(x, z)" for n in range(50)),
        *(f"R{n}(x, y) <- Q{n}(x, y), Edge(x, w), P{n}(w, y)" for n in range(49)),
        *(f"All(x, y) <- {'R' if n < 49 else 'Q'}{n}(x, y)" for n in range(50)),
        "All(x, y)?",
    ]
)

_OTHERS = [
    Case("non-linear closure of roads, without loops", "other", _NON_LINEAR, _ROADS),
    Case(
        "aliases by value flow", "other", _FLOWS, {name: _POINTS[name] for name in ("DirectFlow", "Load")}, None, False
    ),
    Case("a join of two closures", "other", _DOWNSTREAM, _GNUTELLA_9),
    Case("closure, skewed degrees", "other", "closure", {"Edge": "@skewed"}),
    Case("triangles around hubs", "other", _TRIANGLES, {"Edge": "@hubs"}),
    Case("200 rules", "other", _MANY_RULES, _ROADS, peers=("interpreter",)),
    Case("100,000 rounds", "other", _REACH, {"Edge": "@chain"}, 100_000),
    Case("100,000 rounds, nothing carried", "other", "same_generation", {"Edge": "@fork"}, 200_000),
]

_SCALED = [
    Case(
        f"{base.name}, ten copies",
        "scaled",
        base.program,
        {"Edge": f"@ten {base.inputs['Edge']}"},
        10 * base.count,
        peers=(),
        like=base.name,
    )
    for base in _WORKLOADS
    if base.name in ("closure", "same_generation", "closure of roads", "same_generation of roads")
]

CASES = _WORKLOADS + _REWRITTEN + _OTHERS + _SCALED
