"""Rules: recursion of every shape, stratified negation, quantifiers, comparisons and computed keys."""

from reference.generators.draft import Tensor, variables_in

COMPARISONS = ("==", "!=", "!=", "<", "<=", ">", ">=")


def write(d):
    d.declares = d.chance(0.15)
    for _ in range(d.pick(1, 1, 2)):
        d.add_sort(d.pick("range", "integers", "strings", "strings", "huge", "floats"), d.between(3, 6))
    if not d.declares and d.chance(0.4):
        d.add_sort("computed", 4, letters="mnuv")
    d.given([d.sorts[0]] * 2, "relation")
    for sort in d.sorts:
        d.given(d.shuffled([sort, *_sorts(d, d.pick(0, 0, 1, 1, 1, 2, 3))]), "relation")
    for _ in range(d.between(0, 2)):
        d.given(_sorts(d, d.pick(0, 1, 1, 2, 2, 3)), "relation")
    for _ in range(d.between(1, 4)):
        d.extend(d.pick(_stratum, _stratum, _stratum, _stratum, _closure, _count, _query))


def _sorts(d, count):
    return [d.pick(d.sorts[0], *d.sorts) for _ in range(count)]


def _relations(d):
    return [tensor for tensor in d.tensors if tensor.kind == "relation"]


def _of(d, sort, variables):
    return [variable for variable in variables if variable in sort.letters]


def _atom(d, relation, variables=None, must=None):
    """An atom over any variables, or only over the given ones."""
    indices = []
    for sort in relation.sorts:
        allowed = list(sort.letters) if variables is None else _of(d, sort, variables)
        unused = [variable for variable in allowed if variable not in indices]
        if not allowed or d.chance(0.15):
            indices.append(d.pick("_", d.pick(*sort.keys)))
        else:
            indices.append(d.pick(*(unused if unused and d.chance(0.85) else allowed)))
    if must and must not in indices:
        indices[d.pick(*(n for n, sort in enumerate(relation.sorts) if must in sort.letters))] = must
    return relation.at(indices)


def _atom_with(d, relations, variable, variables):
    fitting = [relation for relation in relations if d.sort_of(variable) in relation.sorts]
    return _atom(d, d.pick(*fitting), variables, must=variable)


def _arithmetic(d, variables):
    a, b = d.pick(*variables), d.pick(*variables, "1", "2", "3")
    return d.pick(f"{a} + {b}", f"{a} - {b}", f"{a} * {b} + 1", f"2 * {a} - {b}", f"-{a}", f"{a} % 3", f"{a} + 1")


def _comparison(d, bound):
    variable = d.pick(*bound)
    sort = d.sort_of(variable)
    others = [other for other in _of(d, sort, bound) if other != variable]
    other = d.pick(*others) if others and d.chance(0.7) else d.pick(*sort.keys)
    integers = [name for name in bound if d.sort_of(name).is_small_integer]
    if sort.is_small_integer and d.chance(0.4):
        return d.pick(
            f"{_arithmetic(d, integers)} {d.pick(*COMPARISONS)} {other}",
            f"{d.pick('Even', 'Odd')}({variable})",
            f"{d.between(-2, 1)} <= {variable} < {d.between(2, 6)}",
            f"{variable} / 2 {d.pick(*COMPARISONS)} {other}",
            f"{other} % {variable} == 0, {variable} != 0",
        )
    return f"{variable} {d.pick(*COMPARISONS)} {other}"


def _test(d, earlier, positive, bound, depth=2):
    """A formula over bound variables. `positive` may hold relations of the cycle; `earlier` holds none."""

    def part(relations, variables=bound):
        return _test(d, earlier, relations, variables, depth - 1)

    form = d.pick("atom", "not", "not", "compare", *(("or", "nand", "implies", "exists", "forall") if depth else ()))
    fresh = d.variables(1, besides=bound)
    if form == "compare" and bound:
        return f"({text})" if "," in (text := _comparison(d, bound)) else text
    if form == "not":
        return d.pick("not ", "not ", "!") + _atom(d, d.pick(*earlier), bound)
    if form == "or":
        return f"({part(positive)}{d.pick(' or ', '; ')}{part(positive)})"
    if form == "nand":
        return f"not ({part(earlier)}{d.pick(', ', ' and ', ' or ')}{part(earlier)})"
    if form == "implies":
        return f"({part(earlier)} -> {part(earlier)})"
    if form in ("exists", "forall") and fresh:
        return _quantified(d, form, earlier, positive, bound, fresh[0], part)
    return _atom(d, d.pick(*positive), bound)


def _quantified(d, quantifier, earlier, positive, bound, y, part):
    inner, sort = [*bound, y], d.sort_of(y)
    negated = quantifier == "exists" and d.chance(0.4)
    relations = positive if quantifier == "exists" and not negated else earlier
    atom = _atom_with(d, relations, y, inner)
    body = f"{atom} {'and' if quantifier == 'exists' else '->'} {part(relations, inner)}"
    if sort.kind != "computed" and d.chance(0.3):
        # With no atom to restrict it, the variable ranges over its whole domain.
        atom = _atom_with(d, earlier, y, inner)
        body = d.pick(atom, f"not {atom}", f"{atom} or {part(earlier, inner)}")
    where = f" in {sort.domain}" if d.declares and d.chance(0.5) else ""
    return f"{'not ' * negated}({quantifier} {y}{where}: {body})"


def _body(d, earlier, cycle):
    """Conjuncts, and the variables that they bind."""
    relations = [d.pick(*cycle) for _ in range(d.pick(1, 1, 1, 2))] if cycle else []
    relations += [d.pick(*earlier) for _ in range(d.pick(0, 1, 1, 2) if cycle else d.pick(1, 1, 2, 2, 3))]
    conjuncts = [_atom(d, relation) for relation in relations]
    bound = variables_in(" ".join(conjuncts))
    if d.chance(0.15) and (fresh := d.variables(1, besides=bound)):
        options = [_atom_with(d, earlier + cycle, fresh[0], bound) for _ in range(2)]
        conjuncts.append(f"({' or '.join(options)})")
        bound += fresh
    return conjuncts, bound


def _head_index(d, sort, earlier, conjuncts, bound):
    integers = [variable for variable in bound if d.sort_of(variable).is_small_integer]
    unused = [variable for variable in sort.letters if variable not in bound]
    if sort.kind == "computed" and integers and d.chance(0.6):
        key = _arithmetic(d, integers)
        if not unused or d.chance(0.5):
            conjuncts.append(f"-3 <= {key} < 6")
            return d.pick(key, f"({key}) / 2")
        conjuncts.append(d.pick(f"{unused[0]} = ({key}) % 5", f"{unused[0]} = {key}, 0 <= {unused[0]} <= 6"))
        bound.append(unused[0])
        return unused[0]
    if d.chance(0.08):
        return d.pick(*sort.keys)
    if unused and (not _of(d, sort, bound) or d.chance(0.1)):
        in_domain = d.declares and d.chance(0.5)
        conjuncts.append(f"{unused[0]} in {sort.domain}" if in_domain else _atom_with(d, earlier, unused[0], bound))
        bound.append(unused[0])
        return unused[0]
    return None


def _rule(d, head, earlier, cycle):
    conjuncts, bound = _body(d, earlier, cycle)
    indices = []
    for sort in head.sorts:
        index = _head_index(d, sort, earlier, conjuncts, bound)
        unused = [variable for variable in _of(d, sort, bound) if variable not in indices]
        indices.append(index or d.pick(*(unused if unused and d.chance(0.9) else _of(d, sort, bound))))
    conjuncts += [_test(d, earlier, earlier + cycle, bound) for _ in range(d.pick(0, 0, 1, 1, 2))]
    only_atoms = all(c[0] in "PR" and c.endswith(")") and "_" not in c and c.count("(") == 1 for c in conjuncts)
    if only_atoms and len(bound) <= 4 and d.chance(0.3):
        product = " ".join(conjuncts)
        return f"{head.at(indices)} = {d.pick(product, f'step({product})')}"
    return f"{head.at(indices)} {d.pick('<-', '<-', ':-')} {d.pick(', ', ', ', ' and ').join(d.shuffled(conjuncts))}"


def _stratum(d):
    earlier = _relations(d)
    arities = [d.pick(0, 1, 1, 2, 2, 2, 2, 3, 3, 4) for _ in range(d.pick(1, 1, 1, 2, 2, 3))]
    cycle = [Tensor(d.name("P"), tuple(_sorts(d, arity)), "relation") for arity in arities]
    recursive = d.chance(0.7)
    for head in cycle:
        if head is cycle[0] or not recursive or d.chance(0.4):
            d.lines += [_rule(d, head, earlier, []) for _ in range(d.pick(1, 1, 2))]
        if recursive:
            d.lines += [_rule(d, head, earlier, cycle) for _ in range(d.pick(1, 1, 2))]
        if d.chance(0.15):
            d.lines.append(head.at([d.pick(*sort.keys) for sort in head.sorts]))
        d.ask(head)
    d.tensors += cycle


def _closure(d):
    """The shapes that engines treat specially, with carried variables, filters and constant queries."""
    sort, earlier = d.sorts[0], _relations(d)
    edges = [relation for relation in earlier if relation.sorts == (sort, sort)]
    label = [d.pick(*d.sorts[1:]).letters[0]] if d.sorts[1:] and d.chance(0.3) else []
    head, order = d.computed(["i", "j", *label], "relation"), d.shuffled(range(2 + len(label)))
    head = Tensor(head.name, tuple(head.sorts[n] for n in order), "relation")

    def path(a, b):
        return head.at([[a, b, *label][n] for n in order])

    def edge(a, b):
        return d.pick(*edges).at(d.pick([a, b], [a, b], [b, a]))

    d.lines.append(
        f"{path('i', 'j')} <- " + ", ".join([edge("i", "j"), *(_atom_with(d, earlier, v, "i") for v in label)])
    )
    for _ in range(d.pick(1, 1, 2)):
        body = d.pick(
            [path("i", "k"), edge("k", "j")],
            [edge("i", "k"), path("k", "j")],
            [path("i", "k"), path("k", "j")],
            [edge("k", "i"), path("k", "l"), edge("l", "j")],
            [path("k", "i"), path("k", "l"), path("l", "j")],
            [path("j", "i")],
        )
        body += [_test(d, earlier, earlier, variables_in(" ".join(body)), 1) for _ in range(d.pick(0, 0, 1))]
        d.lines.append(f"{path('i', 'j')} <- {', '.join(d.shuffled(body))}")
    d.tensors.append(head)
    key = d.pick(*sort.keys)
    d.queries.append(d.pick(path("i", "j"), path(key, "j"), path("i", key), path(key, d.pick(*sort.keys))) + "?")


def _count(d):
    conjuncts, bound = _body(d, _relations(d), [])
    kept = d.some(bound, 0, 2)
    count, many = d.computed(kept), d.computed(kept, "relation")
    conjuncts += [_test(d, _relations(d), _relations(d), bound, 1) for _ in range(d.between(0, 1))]
    d.lines.append(f"{count.at(kept)} = 1 if {', '.join(conjuncts)}")
    d.lines.append(f"{many.at(kept)} <- {count.at(kept)} {d.pick('>', '>=', '==')} {d.between(1, 3)}")
    d.tensors.append(many)
    d.ask(count)
    d.ask(many)


def _query(d):
    relations = _relations(d)
    conjuncts = [_atom(d, d.pick(*relations[-3:])) for _ in range(d.between(1, 2))]
    bound = variables_in(" ".join(conjuncts))
    # A query ties no domains, so its tests are ones that range over none.
    conjuncts += [_test(d, relations, relations, bound, 0) for _ in range(d.between(0, 2))]
    d.queries.append(", ".join(d.shuffled(conjuncts)) + "?")
