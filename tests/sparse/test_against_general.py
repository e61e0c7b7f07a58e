"""The tuned path against the general one, on random rules over data of many shapes."""

import os
from random import Random

import numpy as np
import pytest
from sparse.building import World, assert_same, table

from einlog.diagnostics import RunError
from einlog.ir.semirings import MAX_SUM, MIN_SUM, SUM_PRODUCT
from einlog.kernels.context import OverBudget

SEEDS = range(int(os.environ.get("EINLOG_SPARSE_SEEDS", 120)))
RANKS = {"N": 0, "U": 1, "V": 1, "E": 2, "F": 2, "T": 3}
MEMORY = 12 << 20


def draw_keys(random):
    """A domain's keys: dense or scattered, in one word or many, and sometimes negative or huge."""
    size = random.choice([3, 8, 30, 70, 200, 600])
    keys = np.arange(size)
    match random.randrange(6):
        case 0:
            return keys * random.choice([7, 67, 101])
        case 1:
            return keys + (keys >= size // 2) * 50_000
        case 2:
            return np.concatenate([keys - 2, [-(2**63), 2**63 - 1, 10**12]])
    return keys


def draw_rows(random, keys, rank, most=3000):
    generator = np.random.default_rng(random.randrange(2**32))
    count = min(most, random.choice([0, 1, *(len(keys) * factor // 2 for factor in (1, 2, 3, 6, 20, 20))]))
    skews = [random.choice([1, 1, 3]) for _ in range(rank)]
    return keys[(generator.random((count, rank)) ** skews * len(keys)).astype(int)]


def draw_world(random, ranks):
    keys = draw_keys(random)
    sized = keys[-1] == len(keys) - 1 and len(keys) > 3
    return World(
        {name: table(draw_rows(random, keys, rank), rank) for name, rank in ranks.items()}, len(keys) if sized else None
    )


def draw_rule(random, head, rank, ranks, first=()):
    letters = "abcde"[: random.randint(2, 5)]

    def atom(name, choices):
        terms = random.sample(choices, ranks[name]) if ranks[name] <= len(choices) else [choices[0]] * ranks[name]
        return name + "".join(random.choice([*choices, "1"]) if random.random() < 0.1 else term for term in terms)

    body = [atom(name, letters) for name in (*first, *random.choices("NUVEEEFFFT", k=random.randint(not first, 4)))]
    bound = sorted({letter for part in body for letter in part[1:] if letter in letters}) or ["2"]
    body += ["!" + atom(random.choice("NUEFT"), bound) for _ in range(random.choice([0, 0, 1, 2]))]
    for _ in range(random.choice([0, 0, 1, 2])):
        comparison = random.choice(["<", "<=", ">", ">=", "==", "!=", "!="])
        body.append(random.choice(bound) + comparison + random.choice([*bound, "2"]))
    random.shuffle(body)
    ranks = {**ranks, head: rank}
    return f"{atom(head, bound)} <- {' '.join(body)}"


def agreed(run):
    """Compare the two paths on one and on several threads, and say whether the case was small enough to."""
    try:
        expected = run(False, memory=MEMORY)
    except OverBudget:
        return False
    for threads in (1, 3):
        for name, tensor in run(True, threads=threads).items():
            assert_same(tensor, expected[name], name)
    return True


@pytest.fixture(autouse=True)
def share_everything(monkeypatch):
    for module in ("engine", "rounds", "storage"):
        monkeypatch.setattr(f"einlog.backends.sparse.{module}._WORTH_SHARING", 20)


@pytest.mark.parametrize("semiring", ["boolean", "counting"])
def test_one_rule(semiring):
    tuned = 0
    for seed in SEEDS:
        random = Random(seed)
        world = draw_world(random, RANKS)
        for _ in range(3):
            extra = () if semiring == "boolean" else (SUM_PRODUCT,)
            rule = draw_rule(random, "R", random.randint(0, 1 if extra else 3), RANKS)
            print(seed, rule)
            if agreed(lambda on, w=world, r=rule, e=extra, **options: {"R": w.derive(r, on, *e, **options)}):
                tuned += "on rows" in world.action
    assert tuned > len(SEEDS) // 3


def test_any_recursion():
    tuned = 0
    for seed in SEEDS:
        random = Random(seed)
        members = {name: random.choice([0, 1, 2, 2, 2, 3]) for name in "PQS"[: random.randint(1, 3)]}
        ranks = RANKS | members
        world = draw_world(random, ranks)
        rules = [
            draw_rule(random, name, rank, ranks, random.choices(list(members), k=random.choice([1, 1, 2])))
            for name, rank in members.items()
            for _ in range(random.randint(1, 2))
        ]
        print(seed, rules)
        if agreed(lambda on, w=world, r=rules, **options: w.solve(r, on, **options)):
            tuned += "on rows" in world.action
    assert tuned > len(SEEDS) // 3


LINEAR = [
    ["Pxz <- Pxy Eyz"],
    ["Pxz <- Exy Pyz"],
    ["Pxz <- Pyz Pxy"],
    ["Sxrz <- Sxry Syrz"],
    ["Pxz <- Pxy Eyz x!=z", "Pxz <- Pxy Fzy Ux"],
    ["Pvp <- Pvq Epq !Fvp"],
    ["Pvp <- Pvq Epq !Fqv Fvp !Up p!=q"],
    ["Pxz <- Pxy Eyw Fwz y!=x !Ux"],
    ["Pxz <- Pxy Eyz !Txz1"],
    ["Px1 <- Pxy Uy", "Pxz <- Pxy Eyz y<z"],
    ["Pxz <- Qyx Eyz", "Qzx <- Pxy Fyz"],
    ["Pxz <- Qxy Eyz", "Qxy <- Pxy Vy", "Qxy <- Pxy !Fxy"],
    ["Pxz <- Ux Ezz", "Ux <- Pxy Vy"],
    ["Sxrz <- Sxry Tyrz"],
    ["Sxwz <- Sxwy Eyz !Fxz Uw"],
    ["Sxzz <- Sxry Tyrz !Fxr"],
]


@pytest.mark.parametrize("rules", LINEAR, ids=lambda rules: "; ".join(rules))
def test_carried_recursion(rules):
    searched = 0
    for seed in SEEDS[: len(SEEDS) // 8]:
        world = draw_world(Random(seed), RANKS | {"P": 2, "Q": 2, "S": 3})
        print(seed)
        if agreed(lambda on, w=world, **options: w.solve(rules, on, **options)):
            searched += "search" in world.action
    assert searched


@pytest.mark.parametrize("semiring", [MIN_SUM, MAX_SUM], ids=lambda semiring: semiring.name)
def test_best_paths(semiring):
    outcomes = set()
    shapes = [
        ["Dsb <- Dsa Wab"],
        ["Wac <- Wab Wbc"],
        ["Das <- Wab Dbs Ub"],
        ["Cb <- Ca Wab", "Cb <- Ca Eba"],
        ["Dsb <- Gas Wab", "Gbs <- Dsa Eab"],
    ]
    for seed in SEEDS[: len(SEEDS) // 2]:
        random, generator = Random(seed), np.random.default_rng(seed)
        keys, sign = draw_keys(random)[-40:], 1 if semiring == MIN_SUM else -1
        tensors = {"U": table(draw_rows(random, keys, 1), 1), "E": table(draw_rows(random, keys, 2, 20), 2)}
        for name, rank, least in (("D", 2, -5), ("G", 2, -5), ("C", 1, -5), ("W", 2, random.choice([0, 0, -1, -3]))):
            rows = draw_rows(random, keys, rank, 60 if name == "W" else 8)
            tensors[name] = table(rows, rank, sign * generator.integers(least, 9, len(rows)) / 2)
        world, rules = World(tensors), random.choice(shapes)
        print(seed, rules)
        try:
            agreed(lambda on, w=world, r=rules, **options: w.solve(r, on, semiring, **options))
            outcomes.add(world.action.split(" of ")[0])
        except RunError:
            for tuned in (False, True):
                with pytest.raises(RunError, match="no fixpoint"):
                    world.solve(rules, tuned, semiring)
            outcomes.add("cycle")
    assert outcomes == {"a search", "cycle"}
