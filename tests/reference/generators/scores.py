"""`score` under each of the four logics."""

from reference.generators.draft import DEGREES, variables_in
from reference.generators.reals import add_sorts, read


def write(d):
    d.values = DEGREES
    add_sorts(d)
    logic = d.pick(None, "product", "godel", "godel", "lukasiewicz", "lukasiewicz", "linear", "linear")
    d.lines += [f"logic {logic}"] if logic else []
    for _ in range(d.between(1, 3)):
        d.extend(lambda d: _equation(d, reusable=logic != "linear"))


def _formula(d, variables, depth, must=()):
    def part(needed=()):
        return _formula(d, variables, depth - 1, needed)

    form = d.pick("atom", "not", "and", "or", "implies", "exists", "forall") if depth else "atom"
    fresh = d.variables(d.pick(1, 1, 1, 2), besides=variables)
    if form == "not":
        return f"not {part(must)}"
    if form in ("and", "or"):
        return "(" + f" {form} ".join(d.shuffled([part(must), *(part() for _ in range(d.pick(1, 1, 2)))])) + ")"
    if form == "implies":
        return "(" + " -> ".join(d.shuffled([part(must), part()])) + ")"
    if form in ("exists", "forall") and fresh and len(must) < 3:
        named = d.declares and d.chance(0.5)
        where = [v + f" in {d.sort_of(v).domain}" * named for v in fresh]
        return f"({form} {', '.join(where)}: {_formula(d, variables + fresh, depth - 1, [*must, *fresh])})"
    text = read(d, variables, must)
    if "[" in text and d.chance(0.1):
        return f"({text} {d.pick('>', '<=')} 0.5)"
    return text


def _equation(d, reusable):
    variables = d.variables(d.between(0, 2))
    text = f"score({_formula(d, variables, d.between(1, 3))})"
    head = [v for v in variables if v in variables_in(text)]
    tensor, form = d.computed(head), d.pick("plain", "plain", "plain", "weighted", "guarded")
    if form == "weighted" and head:
        tensor = d.computed(head[1:])
        d.lines.append(f"{tensor.at(head[1:])} = {read(d, head, head[:1])} {text}")
    else:
        condition = f" if {d.data(head, 'relation')}" if form == "guarded" else ""
        d.lines.append(f"{tensor.at(head)} = {text}{condition}")
        d.tensors += [tensor] * reusable
    d.ask(tensor)
