"""Fixpoints of real tensors: best paths under `min=` and `max=`, contractions and counts under sums, rebinding."""

LENGTHS = (0, 0, 0.25, 0.5, 1, 1, 2, 3, 7)
CHANCES = (0, 0.25, 0.5, 0.5, 0.75, 1)
WEAK = (-0.125, -0.0625, 0, 0.0625, 0.125)


def write(d):
    d.declares = d.chance(0.15)
    d.add_sort(d.pick("range", "strings", "integers"), d.between(3, 5))
    d.add_sort(d.pick("range", "strings"), 2)
    for _ in range(d.pick(1, 1, 2)):
        d.extend(d.pick(_paths, _paths, _paths, _labels, _contraction, _contraction, _acyclic, _values, _rebinding))


def _weights(d, values, variables="ij"):
    sorts = d.sorts_of(variables)
    return d.given(sorts, "array" if d.can_be_array(sorts) and d.chance(0.3) else "table", values)


def _forward(d):
    keys = d.sorts[0].keys
    return [(a, b) for n, a in enumerate(keys) for b in keys[n + 1 :]]


def _afterwards(d, tensor, head):
    d.ask(tensor)
    if d.chance(0.4):
        reader = d.computed(head[:1], d.pick("relation", "=", "avg=", "max="))
        test = f"<- {tensor.at(head)} {d.pick('<', '>=')} {d.pick(0.3, 1.1, 2.6)}"
        right = test if reader.kind == "relation" else f"{reader.kind} {tensor.at(head)}"
        d.lines.append(f"{reader.at(head[:1])} {right}")
        d.ask(reader)


def _paths(d):
    negative = tuple(-x for x in LENGTHS)
    operator, joint, values, start = d.pick(
        ("min=", "{} + {}", LENGTHS, 0),
        ("min=", "{} + {}", LENGTHS, 0),
        ("min=", "{} + {}", (-1, 1, 2, 3, 4), 0),
        ("min=", "{} + 2 {} + 1", LENGTHS, 1),
        ("max=", "{} + {}", negative, 0),
        ("max=", "{} - {}", LENGTHS, 5),
        ("max=", "{} {}", CHANCES, 1),
        ("max=", "{} {}", (-0.5, -0.25, 0.5, 0.25), 1),
        ("max=", "min({}, {})", LENGTHS, 9),
        ("min=", "max({}, {})", (-1, *LENGTHS), -2),
        ("min=", "0.5 {} + {}", (-1, *LENGTHS), 0),
        ("max=", "-0.5 {} + {}", LENGTHS, 0),
    )
    weight, carried = _weights(d, values), d.pick([], [], ["k"], ["k"], ["x"])
    best = d.computed([*carried, "i"], operator)
    other = d.computed([*carried, "i"], operator) if d.chance(0.2) else best
    first = d.pick("=", operator)
    if carried == ["k"]:
        d.lines.append(f"{best.at('ki')} {first} {weight.at('ki')}")
    else:
        for key in d.some(d.sorts[0].keys, 1, 2):
            d.lines.append(f"{best.at([*(d.pick(*d.sort_of(v).keys) for v in carried), key])} {first} {start}")
    tests = ("i != j", f"not {d.data(['j'], 'relation')}", d.data(["i", "j"], "relation"))
    for source, target in dict.fromkeys([(best, other), (other, best)]):
        text = joint.format(source.at([*carried, "i"]), weight.at(d.pick("ij", "ij", "ji")))
        if carried == ["k"] and d.chance(0.5):
            text = joint.format(source.at("ij"), d.pick(source, weight).at("ki"))
        condition = f" if {d.pick(*tests)}" if d.chance(0.3) else ""
        d.lines.append(f"{target.at([*carried, 'j'])} {operator} {text}{condition}")
    _afterwards(d, other, [*carried, "i"])


def _labels(d):
    """The best label that reaches each node, as in connected components, and hop counts."""
    operator, edge = d.pick("min=", "max="), d.given(d.sorts_of("ij"), "relation")
    label = d.computed(["i"], operator)
    own = f"i if {edge.at(['i', '_'])}" if d.sorts[0].is_small_integer and d.chance(0.5) else d.data(["i"], "table")
    hop = f"{label.at('i')} {'+' if operator == 'min=' else '-'} 1"
    passed = d.pick(
        f"{label.at('i')} if {edge.at('ij')}",
        f"{label.at('i')} if {edge.at('ij')} or {edge.at('ji')}",
        f"{edge.at('ij')} {label.at('i')}",
        f"{hop} if {edge.at('ij')}",
    )
    d.lines += [f"{label.at('i')} {operator} {own}", f"{label.at('j')} {operator} {passed}"]
    _afterwards(d, label, ["i"])


def _contraction(d):
    carried = d.pick([], [], ["x"], ["k"])
    value = d.computed([*carried, "i"])
    other = d.computed([*carried, "i"]) if d.chance(0.25) else value
    start = d.pick(d.data([*carried, "i"]), d.data([*carried, "i"]), "0.5" if not carried else d.data(carried))
    edge, degree = d.given(d.sorts_of("ij"), "relation"), d.computed(["j"])
    d.lines.append(f"{degree.at('j')} = {edge.at('ji')}")
    before = other.at([*carried, "j"])
    spread = d.pick(
        f"{_weights(d, WEAK).at('ij')} {before}",
        f"0.5 {edge.at('ji')} {before} / {degree.at('j')}",
        f"0.125 {edge.at('ji')} tanh({before})",
        f"0.25 avg(j: {before} if {edge.at('ij')})",
        f"0.03125 {edge.at('ij')} {before} sin({value.at([*carried, 'i'])} + 1)",
    )
    head = value.at([*carried, "i"])
    if start != "0.5" and "i" in start and d.chance(0.4):
        d.lines += [f"{head} = {start}", f"{head} = {spread}"]
    else:
        d.lines.append(f"{head} = {d.pick('{}', '{}', 'tanh({})', 'sig({})').format(f'{start} + {spread}')}")
    if other != value:
        d.lines.append(f"{other.at([*carried, 'i'])} = {d.pick('0.5 {}', 'tanh({})', '1 - {}').format(head)}")
    _afterwards(d, value, [*carried, "i"])


def _acyclic(d):
    """Sums, longest paths and means over a graph with no cycle, which end exactly."""
    operator = d.pick("=", "=", "max=", "min=", "logsumexp=", "avg=")
    edge = d.given(d.sorts_of("ij"), d.pick("table", "relation"), cells=_forward(d))
    total = d.computed(["k", "j"], operator)
    joint = " " if operator == "=" or edge.kind == "relation" else d.pick(" ", " + ")
    start = f"1 if {edge.at('kj')}" if edge.kind == "relation" else edge.at("kj")
    d.lines.append(f"{total.at('kj')} {operator} {start}")
    d.lines.append(f"{total.at('kj')} {operator} {total.at('ki')}{joint}{d.pick(edge, edge, total).at('ij')}")
    _afterwards(d, total, ["k", "j"])


def _values(d):
    """Value iteration, in one equation or two."""
    operator = d.pick("max=", "max=", "min=", "logsumexp=", "avg=")
    reward, moves = _weights(d, None, "ix"), _weights(d, (0, 0.125, 0.25), "ixj")
    value, action = d.computed(["i"], operator), d.computed(["i", "x"])
    text = f"{reward.at('ix')} + 0.5 ({moves.at('ixj')} {value.at('j')})"
    if d.chance(0.5):
        d.lines.append(f"{action.at('ix')} = {text}")
        text = action.at("ix")
    d.lines.append(f"{value.at('i')} {operator} {text}")
    _afterwards(d, value, ["i"])


def _rebinding(d):
    name, rows, tokens = d.name("Emb"), d.between(2, 4), d.name("R")
    d.lines.append(f"{name} = {d.array_text([rows, 2])}")
    d.lines.append(", ".join(f"{tokens}({p}, {d.between(0, rows - 1)})" for p in range(d.between(1, 5))))
    d.lines += [f"{name}[a, c] = {tokens}(a, b) {name}[b, c]", f"{name}Sum[a] = {name}[a, c]"]
    d.queries += [f"{name}?", f"{name}Sum?"]
