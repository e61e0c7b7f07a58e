"""The shell: `einlog` with no arguments."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence

import click

import einlog
from einlog.cli.shell.commands import Quit, perform
from einlog.cli.shell.entries import Entry, is_complete
from einlog.cli.shell.session import Session
from einlog.diagnostics import EinlogError

_ROWS_ON_A_TERMINAL = 40


def shell() -> None:
    """Talk to a terminal, or follow what is piped in and exit with 1 if any of that failed."""
    if sys.stdin.isatty():
        _converse(Session(_ROWS_ON_A_TERMINAL))
    elif not _follow(Session(None), _piped()):
        raise click.exceptions.Exit(1)


def _attempt(action: Callable[[], None]) -> bool:
    try:
        action()
    except EinlogError as error:
        sys.stdout.flush()
        print(error, file=sys.stderr)
        return False
    except MemoryError:
        print(EinlogError("out of memory", fix="ask for less, or use `einlog run` with --memory"), file=sys.stderr)
        return False
    finally:
        sys.stdout.flush()
    return True


def _take(session: Session, entry: Entry) -> bool:
    return _attempt(lambda: perform(session, entry.text) if entry.is_command else session.enter(entry.statements()))


def _converse(session: Session) -> None:
    from einlog.cli.shell.prompt import make_prompt

    print(f"Einlog {einlog.__version__}. Enter facts, rules and queries; :help lists the commands, and Ctrl-D leaves.")
    prompt, line = make_prompt(session), 1
    while True:
        try:
            entry = Entry(prompt(), line)
        except KeyboardInterrupt:
            continue
        except EOFError:
            return
        line += entry.text.count("\n") + 1
        try:
            _take(session, entry)
        except KeyboardInterrupt:
            print("interrupted", file=sys.stderr)
        except Quit:
            return


def _piped() -> Iterator[Entry]:
    text, first = "", 1
    for number, line in enumerate(click.open_file("-", "rb"), 1):
        try:
            text += line.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise EinlogError(f"line {number} of standard input is not UTF-8", fix="convert it to UTF-8") from None
        if is_complete(text):
            yield Entry(text, first)
            text, first = "", number + 1
    yield Entry(text, first)


def _follow(session: Session, entries: Iterable[Entry]) -> bool:
    """Entries that print nothing wait for one that does, so that a long program is not compiled once a line."""
    sound, waiting = True, []
    for entry in entries:
        if entry.is_silent():
            waiting.append(entry)
            continue
        sound &= _take_together(session, waiting)
        waiting = []
        try:
            sound &= _take(session, entry)
        except Quit:
            break
    return _take_together(session, waiting) and sound


def _take_together(session: Session, entries: Sequence[Entry]) -> bool:
    if len(entries) <= 1:
        return all(_take(session, entry) for entry in entries)
    try:
        session.enter([statement for entry in entries for statement in entry.statements()])
    except EinlogError:
        half = len(entries) // 2
        return _take_together(session, entries[:half]) & _take_together(session, entries[half:])
    return True
