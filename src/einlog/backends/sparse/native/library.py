"""Loads the kernels, from the user's cache if they are there.

The cache holds plain object code, so a warm start needs only LLVM's linker and never imports Numba.
"""

from __future__ import annotations

import ctypes
import hashlib
import os
import platform
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from einlog.kernels.context import Progress

ENTRY = "einlog_kernels"
_FORMAT = b"einlog kernels 1\n"
_lock = threading.Lock()
_engine: Any = None
_entry: Callable[..., int] | None = None


def cache_folder() -> Path:
    if chosen := os.environ.get("EINLOG_CACHE"):
        return Path(chosen)
    if sys.platform == "win32":
        return Path(os.environ.get("LOCALAPPDATA") or os.path.expanduser("~"), "einlog")
    usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser(usual), "einlog")


@cache
def _source_hash() -> str:
    digest = hashlib.sha256(f"{sys.platform} {platform.machine()}".encode())
    for source in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:20]


def is_loaded() -> bool:
    return _entry is not None


def is_cached() -> bool:
    """Whether loading is likely to be quick. It imports nothing to find out."""
    try:
        return any(cache_folder().glob(f"kernels-{_source_hash()}-*"))
    except OSError:
        return False


def sealed(code: bytes) -> bytes:
    """Object code behind the format's version and a checksum."""
    return _FORMAT + hashlib.sha256(code).digest() + code


def _opened(data: bytes) -> bytes | None:
    code = data[len(sealed(b"")) :]
    return code if data == sealed(code) else None


def _read(path: Path) -> bytes | None:
    """The object code in a file, unless the file is missing, damaged, or another user's."""
    try:
        with path.open("rb") as file:
            if hasattr(os, "getuid") and os.fstat(file.fileno()).st_uid not in (0, os.getuid()):
                return None
            return _opened(file.read())
    except OSError:
        return None


def _write(path: Path, code: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=path.parent)
    try:
        with open(descriptor, "wb") as file:
            file.write(sealed(code))
        os.replace(draft, path)
    finally:
        with suppress(OSError):
            os.unlink(draft)


def host() -> tuple[Any, str]:
    """LLVM's target machine for this processor, and a name for it."""
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple, cpu, features = llvm.get_process_triple(), llvm.get_host_cpu_name(), ""
    with suppress(RuntimeError):
        features = llvm.get_host_cpu_features().flatten()
    machine = llvm.Target.from_triple(triple).create_target_machine(cpu=cpu, features=features, opt=3, jit=True)
    return machine, hashlib.sha256(f"{triple} {cpu} {features} {llvm.llvm_version_info}".encode()).hexdigest()[:12]


def _compile() -> bytes:
    """Compile in another process if one can be started, where Numba need not optimise each kernel's callees again."""
    import subprocess

    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    environment |= {"NUMBA_OPT": "0", "PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    # A frozen or embedding application is its own `sys.executable`.
    if Path(sys.executable or "").name.lower().startswith("python"):
        with suppress(OSError):
            command = [sys.executable, "-P", "-m", f"{__package__}.build"]
            done = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, check=False)
            if (code := _opened(done.stdout)) is not None:
                return code
    from einlog.backends.sparse.native.build import object_code

    return object_code()


def load(progress: Progress) -> None:
    """Make `call` work."""
    global _engine, _entry
    with _lock:
        if _entry is not None:
            return
        import llvmlite.binding as llvm

        machine, name = host()
        path = cache_folder() / f"kernels-{_source_hash()}-{name}"
        code = _read(path)
        if code is None:
            progress.announce(f"compiling the sparse kernels, once, into {path.parent}")
            code = _compile()
            try:
                _write(path, code)
            except OSError as error:
                progress.announce(f"could not keep them ({error.strerror}): set EINLOG_CACHE to a folder you can write")
        _engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
        _engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        _engine.finalize_object()
        _entry = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 7)(_engine.get_function_address(ENTRY))


def call(operation: int, a: int = 0, b: int = 0, c: int = 0, d: int = 0, e: int = 0) -> int:
    """Run a kernel, without holding the interpreter's lock."""
    assert _entry is not None
    return _entry(operation, a, b, c, d, e)
