import pytest
from click.testing import CliRunner

from einlog.cli.fmt import fmt
from einlog.diagnostics import EinlogError
from einlog.syntax import formatter
from einlog.syntax.formatter import WIDTH, format_source

LAYOUTS = {
    "": "",
    "P( x,y ):-Q(x) ,! R(y),x<-1.": "P(x, y) <- Q(x), !R(y), x < -1\n",
    "Y[ p′ .,* t + 1]  max = −X[ 1 : , : - 1 ] ^ 2*1e-3": "Y[p'., *t+1] max= -X[1:, :-1]^2 * 1e-3\n",
    "Y=A (b+c)+f(a,k = 2)+sum(i:X[i])+score(x=y)": "Y = A (b + c) + f(a, k=2) + sum(i: X[i]) + score(x = y)\n",
    "minimize L with adam(lr = 1),batch E = 2": "minimize L with adam(lr=1), batch E=2\n",
    "\n\n  # top\n\n\n\nP(1). P(22). // a\nY ? // b\n\n": "# top\n\nP(1)\nP(22)  // a\nY?     // b\n",
    "W = [\n[1,2], # row\n # next\n[3,4]\n  ]": "W = [\n    [1, 2],  # row\n    # next\n    [3, 4]\n]\n",
    "P(x) ←\nQ(/* a */x) /* b\n c */ R(1)": "P(x) <-\n    Q( /* a */ x)  /* b\n c */\nR(1)\n",
}


@pytest.mark.parametrize(("source", "expected"), LAYOUTS.items())
def test_layout(source, expected):
    assert format_source(source) == expected
    assert format_source(expected) == expected


@pytest.mark.parametrize("joint", [", ", " + ", " ", " or "])
@pytest.mark.parametrize("shape", ["Y = @", "Y = f(@) if @", "@?"])
def test_long_statements_are_wrapped(shape, joint):
    formatted = format_source(shape.replace("@", joint.join(f"Edge[x{i}, y]" for i in range(40))))
    assert max(map(len, formatted.splitlines())) <= WIDTH
    assert all(line.count("[") == line.count("]") for line in formatted.splitlines())
    assert format_source(formatted) == formatted


@pytest.mark.parametrize("wrong", ["Y = 2 # c", "Y = 1", "Y ="])
def test_a_changed_program_is_never_returned(monkeypatch, wrong):
    monkeypatch.setattr(formatter, "_align", lambda lines: [wrong])
    with pytest.raises(EinlogError, match="would change"):
        format_source("Y = 1 # c")


def run(*arguments, **options):
    return CliRunner().invoke(fmt, list(map(str, arguments)), **options)


def test_check_then_rewrite(tmp_path):
    path = tmp_path / "a.tl"
    path.write_bytes(b"Y=1\n")
    checked = run(path, "--check")
    assert (checked.exit_code, checked.output, path.read_bytes()) == (1, f"{path}\n", b"Y=1\n")
    assert run(path).exit_code == 0
    assert path.read_bytes() == b"Y = 1\n"
    assert run(path, "--check").exit_code == 0


def test_faulty_files_are_left_alone_and_stop_no_other(tmp_path):
    bad, good = tmp_path / "bad.tl", tmp_path / "good.tl"
    bad.write_text("Y=(")
    good.write_text("Y=1")
    assert len(run(bad, tmp_path / "missing.tl", good).exception.errors) == 2
    assert (bad.read_text(), good.read_text()) == ("Y=(", "Y = 1\n")


def test_a_file_keeps_its_line_endings(tmp_path):
    path = tmp_path / "a.tl"
    path.write_bytes(b"Y=1\r\nY?\r\n")
    assert run(path).exit_code == 0
    assert path.read_bytes() == b"Y = 1\r\nY?\r\n"


def test_standard_input():
    assert run("-", input="Y=é\r\nY?".encode()).stdout_bytes == "Y = é\r\nY?\r\n".encode()
    assert "not UTF-8" in str(run("-", input=b"\xff").exception)
