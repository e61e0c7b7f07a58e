"""The threads on which operators run.

They are daemons, so that a call that hangs cannot keep the process alive. They are reused and never end, because torch
aborts the process if a daemon that has used it is still ending when the interpreter does.
"""

from __future__ import annotations

import os
import threading
from collections import defaultdict
from collections.abc import Callable
from queue import SimpleQueue
from typing import TypeAlias

_Inbox: TypeAlias = SimpleQueue[tuple[Callable[[], None], Callable[[], None]]]
_IDLE: defaultdict[int, list[_Inbox]] = defaultdict(list)
"""By process, since a forked child has none of its parent's threads."""


def start(work: Callable[[], None], then: Callable[[], None]) -> None:
    """Run `work` at once, on an idle thread or a new one, and `then` when it has let go of it. Neither may raise."""
    idle = _IDLE[os.getpid()]
    try:
        inbox = idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox, idle), name="einlog worker", daemon=True).start()
    inbox.put((work, then))


def _serve(inbox: _Inbox, idle: list[_Inbox]) -> None:
    while True:
        work, then = inbox.get()
        work()
        del work
        idle.append(inbox)
        then()
        del then
