"""Budgets, progress, Ctrl-C, and the cache of kernels."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sparse.building import World, table

from einlog.backends.sparse import crew
from einlog.backends.sparse.native import library
from einlog.diagnostics import RunError
from einlog.ir.semirings import MIN_SUM, SUM_PRODUCT
from einlog.kernels.context import OverBudget, Silent


def ring(size, values=None):
    return table(np.c_[np.arange(size), (np.arange(size) + 1) % size], 2, values)


def complete(size):
    return table(np.indices((size, size)).reshape(2, -1).T, 2)


@pytest.mark.parametrize("threads", [1, 2])
def test_every_kernel_keeps_to_the_budget(threads):
    world = World({"E": ring(4000), "P": ring(4000), "K": complete(120), "W": ring(4000, np.ones(4000))})
    options = {"memory": 1 << 20, "threads": threads}
    for run in (
        lambda: world.derive("Rabcd <- Kab Kbc Kcd", True, **options),
        lambda: world.solve(["Pxz <- Pxy Eyz"], True, **options),
        lambda: world.solve(["Pxz <- Pxy Pyz x!=z"], True, **options),
        lambda: world.solve(["Wxz <- Wxy Wyz"], True, MIN_SUM, **options),
    ):
        with pytest.raises(OverBudget, match=r"computing [RPW] needs .* more than the budget"):
            run()
    assert world.derive("Rac <- Kab Kbc", True).count() == 120**2


class Impatient(Silent):
    """Presses Ctrl-C at the first report that starts with a word."""

    def __init__(self, word):
        self.word = word

    def update(self, task, detail):
        self.seen = task, detail
        if detail.startswith(self.word):
            raise KeyboardInterrupt


def test_ctrl_c_stops_a_join_that_would_take_years(monkeypatch):
    monkeypatch.setattr(crew, "_SECONDS_BETWEEN_REPORTS", 0.01)
    world = World({"K": complete(300)})
    with pytest.raises(KeyboardInterrupt):
        world.derive("R <- Kab Kbc Kcd Kde Kef Kfg Kgh Kha", True, SUM_PRODUCT, progress=Impatient("counting"))


@pytest.mark.parametrize(("rule", "detail"), [("Pxy <- Eax Pab Eby", "round"), ("Pxz <- Pxy Eyz", "batch")])
def test_a_fixpoint_reports_its_progress_and_can_be_stopped(rule, detail, monkeypatch):
    monkeypatch.setattr(crew, "_SECONDS_BETWEEN_REPORTS", 0.001)
    size, progress = 20_000, Impatient(detail)
    steps = np.c_[np.arange(2 * size) // 2, (np.arange(2 * size) // 2 + np.arange(2 * size) % 2) % size]
    with pytest.raises(KeyboardInterrupt):
        World({"E": table(steps, 2), "P": ring(size)}).solve([rule], True, progress=progress)
    assert progress.seen[0] == "P"
    assert progress.seen[1].endswith("facts")


def test_a_negative_cycle_is_an_error_only_if_it_is_reached():
    roads = table([(0, 1), (5, 6), (6, 7), (7, 5)], 2, [-4, 1, 1, -2.5])
    assert World({"W": roads, "D": table([0], 1, [0])}).solve(["Db <- Da Wab"], True, MIN_SUM)["D"].count() == 2
    with pytest.raises(RunError, match="D has no fixpoint"):
        World({"W": roads, "D": table([6], 1, [0])}).solve(["Db <- Da Wab"], True, MIN_SUM)


def test_infinite_weights_are_left_to_the_general_kernels():
    world = World({"W": table([(0, 1), (1, 2)], 2, [np.inf, 1]), "D": table([0], 1, [0])})
    assert world.solve(["Db <- Da Wab"], True, MIN_SUM)["D"].count() == 3


@pytest.fixture
def unloaded(tmp_path, monkeypatch):
    """The library as a new process finds it, with an empty cache, and a compiler that counts its calls."""
    library.load(Silent())
    name = f"kernels-{library._source_hash()}-{library.host()[1]}"
    code, said = library._read(library.cache_folder() / name) or library._compile(), []

    class Listener(Silent):
        announce = staticmethod(said.append)

    def load():
        said.clear()
        monkeypatch.setattr(library, "_entry", None)
        library.load(Listener())
        assert World({"E": ring(5)}).derive("Rxz <- Exy Eyz", True).count() == 5
        return said

    monkeypatch.setattr(library, "_engine", library._engine)
    monkeypatch.setattr(library, "_compile", lambda: code)
    monkeypatch.setenv("EINLOG_CACHE", str(tmp_path / "cache"))
    return load


def test_compiling_is_announced_and_happens_once(unloaded):
    assert not library.is_cached()
    assert "compiling" in unloaded()[0]
    assert library.is_cached()
    assert unloaded() == []


def test_a_damaged_cache_is_replaced(unloaded):
    unloaded()
    [file] = library.cache_folder().iterdir()
    file.write_bytes(file.read_bytes()[:-100])
    assert "compiling" in unloaded()[0]
    assert unloaded() == []


def test_a_cache_that_cannot_be_written_is_only_mentioned(unloaded):
    library.cache_folder().touch()
    assert "EINLOG_CACHE" in unloaded()[1]


@pytest.mark.parametrize(("size", "expected"), [(20, []), (30_000, ["llvmlite"])])
def test_only_large_work_loads_the_kernels_and_never_numba(size, expected):
    library.load(Silent())
    script = f"""if True:
        import sys
        import numpy as np
        from sparse.building import World, table
        from einlog.backends.sparse import backend
        backend._BEFORE_LOADING = backend._BEFORE_LOADING._replace(seconds=60)
        edges = table(np.c_[np.arange({size}) // 2, np.arange({size}) + 1], 2)
        World(dict(E=edges, P=edges)).solve(["Pxz <- Pxy Eyz"], None)
        print([name for name in ("llvmlite", "numba") if name in sys.modules])"""
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1])}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True)
    assert done.stdout.strip() == str(expected)


def test_only_a_join_that_outgrows_its_inputs_is_indexed():
    library.load(Silent())
    wide = table(np.random.default_rng(0).integers(0, 1000, (60_000, 6)), 6)
    world = World({"T": wide, "U": table(np.arange(900), 1), "K": complete(100)})
    assert world.derive("Rabcdef <- Tabcdef Ua", None).count() > 50_000
    assert "on rows" not in world.action
    assert world.derive("Rac <- Kab Kbc", None).count() == 100**2
    assert "on rows" in world.action
