"""Equations over arrays, tables and relations: guards, functions, implicit and explicit sums, every projection."""

from reference.generators.draft import variables_in

KEEP_ZERO = ("tanh", "relu", "abs", "step", "sin", "gelu", "gelu_tanh", "elu", "floor", "ceil", "relu", "tanh")
FILL = ("sig", "sigmoid", "exp", "cos", "softplus")
OPERATORS = ("=", "=", "=", "=", "=", "max=", "min=", "avg=", "logsumexp=")
COMPARISONS = ("<", "<=", ">", ">", ">=", "==", "!=")


def write(d):
    add_sorts(d)
    for _ in range(d.between(2, 4)):
        d.extend(d.pick(*[_equation] * 7, _einsum, _einsum, _rule, _normalised))


def add_sorts(d):
    d.declares = d.chance(0.25)
    for _ in range(d.between(1, 3)):
        d.add_sort(d.pick("range", "range", "range", "strings", "integers"), d.pick(1, 2, 2, 3, 3, 3, 4))


def read(d, variables, must=(), kinds=None):
    """A read at some of the variables and all of `must`, of an earlier tensor if one fits."""
    for _ in range(4 if d.tensors and d.chance(0.6) else 0):
        tensor = d.pick(*d.tensors, *d.tensors[-2:])
        options = [[v for v in variables if v in sort.letters] for sort in tensor.sorts]
        indices = [
            d.pick(*(allowed if allowed and d.chance(0.9) else sort.keys))
            for allowed, sort in zip(options, tensor.sorts, strict=True)
        ]
        if set(must) <= set(indices) and (kinds is None or tensor.kind in kinds) and (any(options) or not options):
            return tensor.at(indices)
    more = d.some([v for v in variables if v not in must], not must, 2)
    return d.data(d.shuffled([*must, *more][: max(3, len(must))]), kinds and kinds[0])


def real(d, variables, must=()):
    return read(d, variables, must, kinds=("table", "array", "=", "max=", "min=", "avg=", "logsumexp="))


def relation(d, variables, must=()):
    return read(d, variables, must, kinds=("relation",))


def constant(d):
    return d.pick("0.5", "2", "1", "3", "0.25", "1.5")


def expression(d, variables, depth):
    terms = [product(d, variables, depth) for _ in range(d.pick(1, 1, 1, 2, 2, 3) if depth else d.pick(1, 1, 2))]
    if len(terms) > 1 and d.chance(0.2):
        terms[-1] = constant(d)
    return "-" * d.chance(0.1) + "".join(d.pick(" + ", " - ") * (n > 0) + term for n, term in enumerate(terms))


def product(d, variables, depth):
    factors = [factor(d, variables, depth) for _ in range(d.pick(1, 1, 2, 2, 2, 3) if depth else d.pick(1, 2))]
    text = d.pick(" ", " ", " * ").join([constant(d)] * d.chance(0.15) + factors)
    if d.chance(0.12):
        chosen = d.some(variables, 1, 2)
        nonzero = d.data(chosen, "table", (-2, -0.5, 0.25, 1, 3)) if d.chance(0.5) else constant(d)
        text += d.pick(" / ", " / ", " / ", " % ") + d.pick(nonzero, nonzero, f"(1 + {read(d, variables)}^2)")
    return text


def factor(d, variables, depth):
    def inner():
        return expression(d, variables, depth - 1)

    if not depth or d.chance(0.5):
        text = read(d, variables)
        numbers = [v for v in variables_in(text) if d.sort_of(v).kind == "range"]
        if numbers and d.chance(0.08):
            v = d.pick(*numbers)
            return d.pick(f"{v} {text}", f"({text} + {v})", f"{text} {d.pick('Even', 'Odd')}({v})")
        return text + "^2" * d.chance(0.08)
    forms = (
        lambda: f"({inner()})",
        lambda: f"({inner()})^{d.pick(2, 2, 3)}",
        lambda: f"{d.pick(*KEEP_ZERO)}({inner()})",
        lambda: f"{d.pick(*FILL)}({inner()})",
        lambda: f"{d.pick('min', 'max')}({inner()}, {d.pick(inner, inner, lambda: constant(d))()})",
        lambda: d.pick("leaky_relu({}, 0.25)", "sig({}, 2)", "sqrt(abs({}))", "log(1 + abs({}))", "2^({})").format(
            inner()
        ),
        lambda: _cancelled(d, variables),
        lambda: f"(1 + ({comparison(d, variables)}))",
        lambda: reduction(d, variables, depth),
        lambda: reduction(d, variables, depth),
        lambda: reduction(d, variables, depth),
    )
    return d.pick(*forms)()


def _cancelled(d, variables):
    """A logarithm that is finite only where the other factor has an entry."""
    chosen = d.some(variables, 1, 2)
    table = d.data(chosen, "table", (0.25, 0.5, 1, 3))
    return f"{table} log({table})"


def covering(d, text, variables, needed):
    """The expression with more reads, so that each needed variable occurs in it."""
    while missing := [v for v in needed if v not in variables_in(text)]:
        text += d.pick(" ", " ", " + ") + read(d, variables, missing[:2])
    return text


def reduction(d, variables, depth):
    bound = d.variables(d.pick(1, 1, 1, 2), besides=variables) or variables[:1]
    inside = list(dict.fromkeys(bound + d.some(variables, 0, 2)))
    body = covering(d, expression(d, inside, depth - 1), inside, bound)
    condition = f" if {guard(d, inside)}" if d.chance(0.3) else ""
    operator = d.pick("sum", "sum", "sum", "max", "min", "avg", "prod", "logsumexp")
    return f"{operator}({', '.join(bound)}: {body}{condition})"


def comparison(d, variables):
    left = d.pick(real, real, real, lambda d, variables: f"{real(d, variables)} + {read(d, variables)}")(d, variables)
    right = real(d, variables) if d.chance(0.3) else d.pick("0", "0", "0.5", "-0.5", "1")
    return f"{left} {d.pick(*COMPARISONS)} {right}"


def _key_test(d, variables):
    v = d.pick(*variables)
    sort = d.sort_of(v)
    others = [other for other in variables if other in sort.letters and other != v]
    return f"{v} {d.pick(*COMPARISONS, '!=')} {d.pick(*(others or sort.keys))}"


def guard(d, variables):
    """A formula over variables that the equation reads elsewhere."""
    forms = [
        lambda: relation(d, variables),
        lambda: relation(d, variables),
        lambda: f"not {relation(d, variables)}",
        lambda: comparison(d, variables),
        lambda: d.pick("has({})", "not has({})", "{}").format(real(d, variables)),
        lambda: d.given(d.sorts_of(variables[:1] * 2), "relation").at(
            d.shuffled([*variables[:1], "_"][: 2 * bool(variables)])
        ),
    ]
    forms += [lambda: _key_test(d, variables)] * 2 * bool(variables)
    return d.pick(", ", " and ", " or ").join(d.pick(*forms)() for _ in range(d.pick(1, 1, 1, 2)))


def _right_side(d, head):
    variables = head + d.variables(d.pick(0, 1, 1, 2) if head else d.pick(1, 2), besides=head)
    text = covering(d, expression(d, variables, d.pick(0, 1, 1, 1, 2)), variables, head)
    if d.chance(0.12):
        text = f"{d.pick(*KEEP_ZERO, *FILL)}({text})"
    used = [v for v in variables if v in variables_in(text)]
    return text + (f" if {guard(d, used)}" if d.chance(0.3) else "")


def _equation(d):
    head, operator = d.variables(d.pick(0, 1, 1, 1, 2, 2, 3)), d.pick(*OPERATORS)
    tensor = d.computed(head, "relation" if operator == "=" and d.chance(0.1) else operator)
    for number in range(d.pick(1, 1, 1, 2)):
        indices = list(head)
        if head and d.chance(0.3 if number else 0.05):
            n = d.between(0, len(head) - 1)
            indices[n] = d.pick(d.pick(*tensor.sorts[n].keys), *(v for v in head if v in tensor.sorts[n].letters))
        starts = number and operator in ("max=", "min=") and d.chance(0.4)
        written = "=" if starts else "+=" if tensor.kind == "=" and d.chance(0.1) else operator
        d.lines.append(f"{tensor.at(indices)} {written} {_right_side(d, variables_in(' '.join(indices)))}")
    d.tensors.append(tensor)
    d.ask(tensor)


def _einsum(d):
    """A longer product or sum of plain reads, under any operator: what planners reorder."""
    variables, operator = d.variables(d.between(2, 5)), d.pick(*OPERATORS)
    joint = " + " if operator != "=" and d.chance(0.4) else " "
    text = joint.join(read(d, variables) for _ in range(d.between(2, 5)))
    head = d.some(variables_in(text), 0, 3)
    tensor = d.computed(head, operator)
    condition = f" if {guard(d, variables_in(text))}" if d.chance(0.25) else ""
    d.lines.append(f"{tensor.at(head)} {operator} {text}{condition}")
    d.tensors.append(tensor)
    d.ask(tensor)


def _rule(d):
    variables = d.variables(d.between(1, 3))
    conjuncts = [d.pick(comparison, comparison, relation)(d, variables) for _ in range(d.between(1, 2))]
    head = d.some(variables_in(" ".join(conjuncts)), 0, 2)
    best = d.variables(d.pick(1, 1, 2), besides=variables) if d.chance(0.4) else []
    targets = [next((v for v in d.sort_of(k).letters if v not in variables + best), None) for k in best]
    if best and None not in targets and len(set(targets)) == len(targets):
        scores = real(d, head + best, best) + (f" {read(d, head + best)}" if d.chance(0.3) else "")
        chosen = targets[0] if len(best) == 1 else f"({', '.join(targets)})"
        conjuncts.append(f"{chosen} = argmax({', '.join(best)}: {scores})")
        head += targets
    tensor = d.computed(head, "relation")
    d.lines.append(f"{tensor.at(head)} <- {', '.join(conjuncts)}")
    d.tensors.append(tensor)
    d.ask(tensor)


def normalised(d, head, depth=0):
    """The head's indices with their dots, and a normalising right side."""
    variables = head + d.variables(d.between(0, 1), besides=head)
    marked = d.some(head, 0, d.pick(1, 1, 2))
    argument = covering(d, expression(d, variables, depth), variables, head)
    function = d.pick("softmax", "softmax", "log_softmax", "lnorm", "normalize")
    condition = f" if {guard(d, head)}" if d.chance(0.6) else ""
    return [v + "." * (v in marked) for v in head], f"{function}({argument}){condition}"


def _normalised(d):
    head = d.variables(d.between(1, 3))
    tensor = d.computed(head)
    indices, text = normalised(d, head, d.pick(0, 0, 1))
    d.lines.append(f"{tensor.at(indices)} = {text}")
    d.tensors.append(tensor)
    d.ask(tensor)
