"""Recursion by steps: up and down, of first and second order, dense and sparse, bounded in each way."""

SMALL = (-1, -0.5, -0.25, 0, 0.25, 0.5, 0.75, 1)


def write(d):
    d.add_sort(d.pick("range", "range", "strings", "integers"), d.between(2, 4))
    d.add_sort(d.pick("range", "strings"), 2)
    d.add_sort("range", d.between(2, 5), letters="t")
    for _ in range(d.pick(1, 1, 2)):
        d.extend(d.pick(_recurrence, _recurrence, _recurrence, _trellis, _trellis, _scan, _until_empty))


class _State:
    """A tensor with a step axis at some position, and with `x` as a batch index or not."""

    def __init__(self, d, batch, virtual=False):
        self.name, self.batch, self.star = d.name("H"), batch, "*" * virtual
        self.order = d.shuffled(range(2 + len(batch)))

    def at(self, step, index, star=True):
        step = self.star + step if star and "t" in step else step
        return f"{self.name}[{', '.join([step, index, *self.batch][n] for n in self.order)}]"


def _moves(d):
    """The step written, the step read, the step read by a second-order term, and where to start."""
    last = len(d.sort_of("t").keys) - 1
    up = [("t+1", "t", "t-1", 0), ("t", "t-1", "t-2", 0)]
    return d.pick(*up, *up, ("t-1", "t", "t+1", last), ("t", "t+1", "t+2", d.pick(last, last + 1)))


def _real(d, variables):
    dense = d.can_be_array(d.sorts_of(variables)) and d.chance(0.7)
    return d.data(variables, "array" if dense else "table", SMALL)


def _along_steps(d, variables):
    """A read of outside data at step t. The step is always an array's axis, so that its range is plain."""
    variables = d.shuffled(["t", *variables])
    if d.can_be_array(d.sorts_of(variables)):
        return d.data(variables, "array", SMALL)
    return f"{d.data(['t'], 'array', SMALL)} {_real(d, [v for v in variables if v != 't'])}"


def _ask(d, state, full):
    """`full` says that every step has entries, so that it is plain which one is the last."""
    forms = [f"{state.name}?"] * 2 + [state.at("1", "i") + "?"] + [state.at("-1", "i") + "?"] * 2 * full
    d.queries.append(state.at("-1", "i") + "?" if state.star and full else d.pick(*forms))
    if d.chance(0.4):
        name, step = d.name("Y"), d.pick("t", "1", "-1" if full else "t")
        operator = d.pick("=", "=", "max=", "avg=")
        d.lines.append(f"{name}[{d.pick('i', 't' if step == 't' else 'i')}] {operator} {state.at(step, 'i', False)}")
        d.queries.append(f"{name}?")


def _recurrence(d):
    batch = ["x"] * d.chance(0.3)
    state, (written, read, earlier, start) = _State(d, batch, d.chance(0.25)), _moves(d)
    started, by_data = d.chance(0.75), start > 0 or d.chance(0.6)
    if started:
        d.lines.append(f"{state.at(str(start), 'i')} = {_real(d, ['i', *batch])}")
    mixing = d.pick(_real, _real, lambda d, variables: d.data(variables, "relation"))(d, ["i", "j"])
    if by_data and d.chance(0.2):
        mixing = _along_steps(d, ["i", "j"])
    terms = [f"{mixing} {state.at(read, 'j')}"]
    if read == "t" and d.chance(0.5):
        helper = _State(d, batch)
        d.lines.append(f"{helper.at('t', 'i')} = {d.pick('tanh', 'relu', 'sig', '')}({terms[0]})")
        terms = [helper.at("t", "i")]
        d.queries += [f"{helper.name}?"] * d.chance(0.5)
    terms += [f"0.5 {state.at(read, 'i')}"] * d.chance(0.3) + [f"0.25 {state.at(earlier, 'i')}"] * d.chance(0.2)
    if by_data or not started:
        terms.append(_along_steps(d, ["i", *batch]) if by_data else _real(d, ["i", *batch]))
    function = d.pick("", "", "tanh", "tanh", "sig", "relu", "softmax", "lnorm")
    text = f"{function}({' + '.join(terms)})" if function else " + ".join(terms)
    bound = "" if by_data and d.chance(0.8) else f" if t {d.pick('<', '<=')} {d.between(1, 4)}"
    head = state.at(written, "i." if function in ("softmax", "lnorm") else "i")
    if not function and len(terms) > 1 and d.chance(0.4):
        d.lines += [f"{head} = {terms[0]} + {terms[-1]}{bound}", f"{head} += 0.5 {state.at(read, 'i')}"]
    else:
        d.lines.append(f"{head} = {text}{bound}")
    _ask(d, state, full=by_data or function in ("sig", "softmax", "lnorm"))


def _trellis(d):
    """Viterbi, the forward algorithm and bounded shortest paths."""
    batch = ["x"] * d.chance(0.2)
    state, (written, read, _, start) = _State(d, batch, d.chance(0.15)), _moves(d)
    operator = d.pick("max=", "max=", "min=", "min=", "logsumexp=", "avg=")
    first = d.pick("=", operator) if operator in ("max=", "min=") else operator
    d.lines.append(f"{state.at(str(start), 'i')} {first} {_real(d, ['i', *batch])}")
    joint, by_data = d.pick(" + ", " + ", " "), start > 0 or d.chance(0.6)
    parts = [state.at(read, "j"), _real(d, ["j", "i"])] + [_along_steps(d, ["i"]) for _ in range(by_data)]
    tests = [f"t < {d.between(1, 4)}"] * (not by_data) + [d.pick("i != j", d.data(["i", "j"], "relation"))] * d.chance(
        0.3
    )
    condition = f" if {', '.join(tests)}" if tests else ""
    d.lines.append(f"{state.at(written, 'i')} {operator} {joint.join(d.shuffled(parts))}{condition}")
    if d.chance(0.25):
        d.lines.append(f"{state.at(written, 'i')} {operator} {state.at(read, 'i')}")
    _ask(d, state, full=False)


def _scan(d):
    """Recursions with no axis but the step."""
    name, other, (written, read, earlier, start) = d.name("H"), d.name("H"), _moves(d)
    x, started = d.data(["t"], "array"), d.chance(0.6)
    d.lines += [f"{name}[{start}] = {d.array_text(())}"] * started
    before = f"{name}[{read}]"
    forms = [f"{before} + {x}", f"0.5 {before} - t {x}", f"max({before}, {x})", f"{before} + {name}[{earlier}] + {x}"]
    forms += [f"{before} {x}", f"{before} + {x} if {x} > -1", f"{before} + {x} if Odd(t)"] * started
    forms += [f"cos({before}) + t if t < 5", f"2 {before} + 1 if 0 <= t < 4"] * (start == 0)
    if d.chance(0.25):
        d.lines.append(f"{other}[{written}] = {before} - 0.5 {other}[{read}] + {x}")
        forms = [f"{other}[{read}] + {x}", f"{other}[{written}] + {before}"]
        d.queries.append(f"{other}?")
    d.lines.append(f"{name}[{written}] = {d.pick(*forms)}")
    d.queries.append(d.pick(f"{name}?", f"{name}?", f"{name}[1]?"))


def _until_empty(d):
    """Walks in a graph with no cycle, which end at the first step with no entries."""
    sort, state = d.sorts[0], _State(d, [])
    forward = [(a, b) for n, a in enumerate(sort.keys) for b in sort.keys[n + 1 :]]
    edge = d.given([sort, sort], d.pick("relation", "table"), cells=forward)
    operator = d.pick("=", "=", "max=", "min=")
    d.lines.append(f"{state.at('0', sort.keys[0])} = {d.pick(1, 2, 0, -1)}")
    d.lines.append(f"{state.at('t+1', 'j')} {operator} {state.at('t', 'i')} {edge.at(['i', 'j'])}")
    _ask(d, state, full=False)
