import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import duckdb
import numpy as np
import openpyxl
import pytest
from data.reading import plain, read, save
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import save_file

from einlog.data.atomic import replacing
from einlog.data.files import holds_array, write_array, write_file
from einlog.data.text import read_text
from einlog.diagnostics import DataError, EinlogWarning

ROW_FORMATS = ["f.csv", "f.tsv", "f.facts", "f.csv.gz", "f.parquet", "f.jsonl"]


@pytest.mark.parametrize("name", ROW_FORMATS)
def test_written_rows_read_back(tmp_path, name):
    chunk = [np.array(["007", 'a, "b" é'], object), np.array([-1, 2**63 - 1]), np.array([0.1, np.inf])]
    write_file(tmp_path / name, ["k", "n", "value"], [[column[:0] for column in chunk], chunk, chunk])
    assert plain(read(tmp_path / name, "[k, n]")) == [("007", -1, 0.1), ('a, "b" é', 2**63 - 1, np.inf)] * 2
    write_file(tmp_path / name, ["k", "n", "value"], [])
    assert plain(read(tmp_path / name, "[k, n]")) == []


@pytest.mark.filterwarnings("ignore::einlog.diagnostics.EinlogWarning")
@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(st.data(), st.sampled_from(["f.csv", "f.tsv"]), st.integers(1, 2), st.booleans())
def test_any_key_reads_back(tmp_path_factory, data, name, arity, spreadsheet):
    rows = data.draw(
        st.lists(st.tuples(*[st.text("ax1 ,;|#\"'=-\t\r\n\xa0", max_size=4)] * arity), min_size=1, max_size=4)
    )
    path, names = tmp_path_factory.getbasetemp() / name, ["x", "y"][:arity]
    options = {"strings": True, "missing": "keep", "quotes": True, "spreadsheet": spreadsheet}
    write_file(path, names, [np.array(rows, object).T], options)
    assert plain(read(path, f"({' '.join(names)})", **options)) == rows


def test_a_spreadsheet_gets_no_formula(tmp_path):
    write_file(
        tmp_path / "f.csv", ["k", "value"], [[np.array(["=A1"], object), np.array([-1.0])]], {"spreadsheet": True}
    )
    assert (tmp_path / "f.csv").read_text() == "k,value\n'=A1,-1.0\n"


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = save(tmp_path, "f.facts", "old\n")
    with pytest.raises(DataError, match="no way to hold"):
        write_file(path, ["k"], [[np.array(["a"], object)], [np.array(["a\tb"], object)]])
    assert (path.read_text(), os.listdir(tmp_path)) == ("old\n", ["f.facts"])


def test_a_killed_write_leaves_the_old_file(tmp_path):
    path = save(tmp_path, "f.csv", "old\n")
    script = """
import os, pathlib, signal, sys, numpy
from einlog.data.files import write_file

def chunks():
    yield [numpy.arange(20_000)]
    os.kill(os.getpid(), signal.SIGKILL)

write_file(pathlib.Path(sys.argv[1]), ["k"], chunks())
"""
    assert subprocess.run([sys.executable, "-c", script, path], check=False).returncode == -signal.SIGKILL
    assert path.read_text() == "old\n"


def test_replacing_keeps_links_and_permissions(tmp_path):
    target, link = save(tmp_path, "target", "old"), tmp_path / "link"
    target.chmod(0o640)
    link.symlink_to(target)
    with replacing(link) as temporary:
        temporary.write_text("new")
        assert target.read_text() == "old"
    assert (link.is_symlink(), target.read_text(), target.stat().st_mode & 0o777) == (True, "new", 0o640)
    for path, message in ((tmp_path, "a folder"), (tmp_path / "no" / "f", "create the folder")):
        with pytest.raises(DataError, match=message), replacing(path):
            pass


def test_read_text(tmp_path):
    assert read_text(save(tmp_path, "model.tl", "é\r\nb\rc".encode("utf-16"))) == "é\nb\nc"
    for path, message in ((tmp_path, "folder"), (tmp_path / "modle.tl", "did you mean model.tl")):
        with pytest.raises(DataError, match=message):
            read_text(path)


@pytest.mark.parametrize("name", ["f.npy", "f.safetensors"])
@pytest.mark.parametrize("array", [np.arange(6, dtype=np.float32).reshape(2, 3).T, np.array(2.5), np.empty(0)])
def test_arrays_read_back(tmp_path, name, array):
    write_array(tmp_path / name, "W", array)
    back = read(tmp_path / name, f"[{' '.join('_' * array.ndim)}]")
    assert holds_array(tmp_path / name)
    np.testing.assert_array_equal(back, array, strict=True)


def test_named_tensors_stack_along_their_variable(tmp_path):
    path = tmp_path / "m.safetensors"
    save_file({f"h.{layer}.w": np.full(2, float(layer)) for layer in range(11)} | {"g.1": np.ones(2)}, path)
    assert plain(read(path, "[i, l]", "tensor", name="h.{l}.w")) == [list(range(11))] * 2
    for name, message in (("g.{l}", "no tensor 'g.0'"), ("h.{k}.w", "not a variable"), ("h.1.w", "shape")):
        with pytest.raises(DataError, match=message):
            read(path, "[i, l]", "tensor", name=name)


def test_bfloat16_is_widened(tmp_path):
    header = b'{"w":{"dtype":"BF16","shape":[2],"data_offsets":[0,4]}}'
    path = save(tmp_path, "m.safetensors", len(header).to_bytes(8, "little") + header + b"\xc0\x3f\x00\xc0")
    assert plain(read(path, "[i]")) == [1.5, -2.0]


def test_a_pickled_array_is_refused(tmp_path):
    np.save(tmp_path / "f.npy", np.array([{}], object))
    with pytest.raises(DataError, match="not a readable"):
        read(tmp_path / "f.npy", "[i]")


@pytest.mark.parametrize("extension", ["npy", "safetensors", "parquet", "jsonl", "xlsx", "db"])
def test_a_damaged_file_is_named(tmp_path, extension):
    with pytest.raises(DataError, match=f"f.{extension}"):
        read(save(tmp_path, f"f.{extension}", "{not this format"), "[i]")


@pytest.mark.parametrize("connect", [sqlite3.connect, duckdb.connect])
def test_a_table_of_a_database(tmp_path, connect):
    path = tmp_path / "k b#.db"

    def run(*statements):
        with closing(connect(str(path))) as database:
            for statement in statements:
                database.execute(statement)
            database.commit()

    run('CREATE TABLE "a""; b" (y TEXT, x INTEGER)', """INSERT INTO "a""; b" VALUES ('p', 1), (NULL, 2)""")
    assert plain(read(path, "(x, y)", missing="skip")) == [(1, "p")]
    run("CREATE TABLE other (z INTEGER)")
    before = path.read_bytes()
    assert plain(read(path, "(z)", name="other")) == []
    for options, message in (({}, "several tables"), ({"name": "no"}, "other"), ({"name": 'a"; b'}, "row 2")):
        with pytest.raises(DataError, match=message):
            read(path, "(x, y)", **options)
    assert path.read_bytes() == before


def test_a_view_cannot_read_other_files(tmp_path):
    other = save(tmp_path, "other.csv", "x\n1\n")
    with duckdb.connect(tmp_path / "it's.duckdb") as database:
        database.execute(f"CREATE VIEW leak AS FROM read_csv('{other}')")
    with pytest.raises(DataError, match="disabled"):
        read(tmp_path / "it's.duckdb", "(x)")


@pytest.mark.parametrize(("content", "head"), [("1\n\n3\n", "[i]"), ("1,2\n,\n3,4\n", "[i, j]")])
def test_a_blank_row_does_not_shift_a_grid_in_silence(tmp_path, content, head):
    with pytest.warns(EinlogWarning, match="1 line with no numbers"):
        assert len(read(save(tmp_path, "f.csv", content), head, "grid")) == 2


def workbook(folder, *rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(folder / "f.xlsx")
    return folder / "f.xlsx"


def test_text_in_a_sheet_does_not_change_its_stored_numbers(tmp_path):
    path = workbook(tmp_path, ["a", 1.234], ["b", "1,5"])
    assert plain(read(path, "[k]", decimal=",")) == [("a", 1.234), ("b", 1.5)]
    with pytest.raises(DataError, match="row 2: 1,5"):
        read(path, "[k]")


def test_a_row_of_errors_in_a_sheet_is_not_blank(tmp_path):
    path = workbook(tmp_path, ["Ada", "Bo"], ["#N/A", "#REF!"], ["Bo", "Cy"])
    assert plain(read(path, "(x, y)", missing="skip")) == [("Ada", "Bo"), ("Bo", "Cy")]
    with pytest.raises(DataError, match="row 2"):
        read(path, "(x, y)")


def test_a_list_of_edges_is_not_read_as_words_in_silence(tmp_path):
    path = save(tmp_path, "edges.txt", "# A graph of three nodes\n0 1\n1 2\n")
    assert plain(read(path, "(x, y)", "table")) == [(0, 1), (1, 2)]
    with pytest.warns(EinlogWarning, match="two words on each line"):
        read(path, "(x, y)")


def test_a_workbook(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "f.xlsx"
    for row in (["Sales"], [], [None, "Shop", "Item", "Amount"], [None, 7, " gin", 1.234]):
        book.active.append(row)
    book.create_sheet("Empty")
    book.save(path)
    assert plain(read(path, "[item, shop]")) == [("gin", 7, 1.234)]
    book.create_sheet("Sums").append(["a", "=1+1"])
    book.save(path)
    for options, message in (({}, "several sheets"), ({"sheet": "sums"}, "B1 was never calculated")):
        with pytest.raises(DataError, match=message):
            read(path, "[item]", **options)


def test_json_lines(tmp_path):
    path = save(tmp_path, "f.jsonl", '{"x": "7", "y": 1}\n\n{"y": 2, "x": "8"}\n')
    with pytest.warns(EinlogWarning, match="taken by name"):
        assert plain(read(path, "(y, x)")) == [(1, "7"), (2, "8")]
    with pytest.raises(DataError, match="line 3: the fields change order"):
        read(path, "(a, b)")
