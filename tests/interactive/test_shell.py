import os
import sys

import pytest
from click.testing import CliRunner

from einlog.cli import commands
from einlog.cli.shell.entries import is_complete

pexpect = pytest.importorskip("pexpect")
UP, TAB = "\x1b[A", "\t"


@pytest.fixture
def piped(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda text: CliRunner().invoke(commands, [], input=text)


class Terminal:
    """The shell on a pseudo-terminal."""

    def __init__(self, folder):
        environment = {**os.environ, "XDG_STATE_HOME": str(folder), "TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
        self.child = pexpect.spawn(
            sys.executable, ["-m", "einlog"], cwd=folder, env=environment, encoding="utf-8", timeout=120
        )
        self.wait()

    def wait(self):
        """Until a fresh prompt takes keys, which it shows by turning bracketed paste on."""
        self.child.expect_exact("\x1b[?2004h")
        return self.child.before.rpartition("\x1b[?2004l")[2]

    def enter(self, keys):
        self.child.send(keys + "\r")
        return self.wait()

    def leave(self):
        self.child.sendeof()
        self.child.expect(pexpect.EOF)
        self.child.close()
        return self.child.exitstatus


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_conversation(tmp_path):
    terminal = Terminal(tmp_path)
    terminal.enter("Parent(Ada, Bartholomew), Parent(Bartholomew, Cy)")
    terminal.enter("Ancestor(x, y) <- Parent(x, y)")
    terminal.enter("Ancestor(x, z) <-\rAncestor(x, y),\rParent(y, z)")
    assert "<shell>:6:1: error: Parent has 2 indices" in terminal.enter("Parent(Ada)")
    assert "never closed" in terminal.enter("Parent(Ada, Bo\r")
    assert "Ancestor(Ada, Cy): true" in terminal.enter("Ancestor(Ada, Cy)?")
    assert "Ancestor(Ada, Cy): true" in terminal.enter(UP)

    terminal.child.send(":why Anc" + TAB)
    terminal.child.expect_exact("estor")
    terminal.child.send("(Ada, Bart" + TAB)
    terminal.child.expect_exact("holomew")
    assert "Parent(Ada, Bartholomew)  given at <shell>:1" in terminal.enter(")")

    terminal.child.send("Parent(Cy, Ada)\x03")
    terminal.wait()
    assert "Parent: 2 rows" in terminal.enter("Parent?")
    terminal.enter("domain D = 500")
    assert "500 rows; showing the first 40" in terminal.enter("x in D?")
    assert terminal.leave() == 0

    terminal = Terminal(tmp_path)
    terminal.enter("domain D = 7")
    assert "x in D: 7 rows" in terminal.enter(UP + UP)
    assert terminal.leave() == 0
    assert (tmp_path / "einlog" / "history").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("text", "complete"),
    [
        ("", True),
        ("// only a comment", True),
        ("A(1). B(x)?", True),
        ("A(x) <-", False),
        ("A(x) <- B(x), // more\n", False),
        ("X = [[1, 2],\n[3]", False),
        ("Y = 1 if", False),
        ("/* open", False),
        ('A("(', True),
        ('A("(")', True),
        ("A(1))", True),
    ],
)
def test_when_an_entry_is_finished(text, complete):
    assert is_complete(text) == complete


def test_piped_input_goes_on_after_errors_and_fails_at_the_end(piped):
    result = piped('A(1)\nA(1, 2)\nA(Word)\nA(x) = "missing.csv"\nA(2),\n  A(3)\nN = A(x)\nN?\n:wy\nB(x)?\nN?')
    assert result.stdout == "N = 3\nN = 3\n"
    for message in ("<shell>:2:1", "mixes strings", "missing.csv", "did you mean why", "B is neither"):
        assert message in result.stderr
    assert result.exit_code == 1


def test_piped_statements_may_come_in_any_order(piped):
    result = piped("output Y[D]\nY[i] = i\ndomain D = 3\noutput Z[D]\nZ[i] = Absent[i]\nY[2]?\n:quit\nY?\n")
    assert (result.stdout, result.stderr, result.exit_code) == ("Y[2] = 2\n", "", 0)


def test_forgetting_and_undoing(piped):
    with pytest.warns(UserWarning, match="adds to an earlier equation"):
        result = piped("X = 1\nX?\nX = 2\nX?\n:undo\nX?\n:forget X\nX = 5\nA(1), B(2)\n:forget A\n:list\n:reset\n:list")
    assert result.stdout.splitlines() == ["X = 1", "X = 3", "X = 1", "X = 5", "B(2)"]


def test_loading_inputs_and_writes(piped, tmp_path):
    (tmp_path / "kb").mkdir()
    (tmp_path / "kb" / "e.csv").write_text("1,2\n")
    (tmp_path / "kb" / "p.tl").write_text('E(x, y) = "e.csv"\nP(x) <- E(x, y), Good(y)\nP?\n')
    (tmp_path / "good.csv").write_text("2\n")
    result = piped(
        ':load kb/p.tl\n:input Good=good.csv\n:input God=good.csv\n:load no.tl\nP(1)?\n"e.csv" = E(y, x), x in D\n'
        '"e.csv" = E(x, y), x > 1\nP(1)?\n'
    )
    assert result.stdout == "P(1): true\nP(1): false\n"
    assert "did you mean Good" in result.stderr
    assert "no.tl" in result.stderr
