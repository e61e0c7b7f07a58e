"""Text as people save it: gzipped or not, in any common encoding, with any line ends."""

from __future__ import annotations

import codecs
import os
import re
from pathlib import Path

from einlog.diagnostics import DataError, did_you_mean

# UTF-32 comes first because its little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_SAVE_AS_UTF8 = "save the file as UTF-8 text"


def read_text(path: Path) -> str:
    """A file's text, with every line ending in LF."""
    return as_text(read_bytes(path), path)


def as_text(data: bytes, path: Path) -> str:
    """The same, for a file whose content has been read."""
    return as_utf8(data, path).decode().replace("\r\n", "\n").replace("\r", "\n")


def read_utf8(path: Path, encoding: str | None = None) -> bytes:
    """A file's text as valid UTF-8 with no byte-order mark. Line ends stay as they are."""
    return as_utf8(read_bytes(path), path, encoding)


def as_utf8(data: bytes, path: Path, encoding: str | None = None) -> bytes:
    """The same, for a file whose content has been read."""
    if encoding := encoding or evident_encoding(data):
        data = _recode(data, encoding, path)
    if b"\0" in data:
        raise DataError(f"{path} is a binary file, not text", fix=f"check its extension, or {_SAVE_AS_UTF8}")
    if not encoding and not data.isascii():
        data = _from_utf8_or_windows(data, path)
    # A DOS end-of-file mark is no part of the text.
    return data.removeprefix(codecs.BOM_UTF8).removesuffix(b"\x1a")


def read_bytes(path: Path) -> bytes:
    """A file's content, unpacked if it is gzipped."""
    try:
        data = path.read_bytes()
    except (OSError, ValueError) as error:
        raise unreadable(path, error) from None
    if not data.startswith(b"\x1f\x8b"):
        return data
    import gzip
    import zlib

    try:
        return gzip.decompress(data)
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"{path} is a damaged gzip file: {error}", fix="copy or compress it again") from None


def require_file(path: Path) -> None:
    """Give the usual errors before handing a path to a library that has its own."""
    try:
        path.open("rb").close()
    except (OSError, ValueError) as error:
        raise unreadable(path, error) from None


def unreadable(path: Path, error: OSError | ValueError) -> DataError:
    if os.path.isdir(path):
        return DataError(f"{path} is a folder, not a file", fix="name a file inside it")
    if not isinstance(error, FileNotFoundError):
        return DataError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}")
    try:
        neighbours = os.listdir(path.parent)
    except OSError:
        return DataError(f"the file {path} does not exist", fix=f"check the folder {path.parent}")
    fix = did_you_mean(path.name, neighbours) or f"check its name; it was looked for in {path.parent.absolute()}"
    return DataError(f"the file {path} does not exist", fix=fix)


def evident_encoding(data: bytes) -> str | None:
    """What a byte-order mark names. UTF-16 with no mark shows in the zero half of most of its characters."""
    for mark, name in _MARKS:
        if data.startswith(mark):
            return name
    even, odd = data[:4096:2], data[1:4096:2]
    for name, high, low in (("utf-16-le", odd, even), ("utf-16-be", even, odd)):
        if len(data) % 2 == 0 and high.count(0) > len(high) / 2 and low.count(0) <= len(low) / 20:
            return name
    return None


def _recode(data: bytes, encoding: str, path: Path) -> bytes:
    try:
        return data.decode(encoding).encode()
    except LookupError:
        raise DataError(f"{encoding!r} is not a text encoding", fix='name one such as "utf-8" or "cp1251"') from None
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise DataError(f"{path}, line {line}: this is not {encoding} text", fix=_SAVE_AS_UTF8) from None
    except ValueError:
        raise DataError(f"{path} is not {encoding} text", fix=_SAVE_AS_UTF8) from None


def _from_utf8_or_windows(data: bytes, path: Path) -> bytes:
    try:
        data.decode()
    except UnicodeDecodeError as error:
        where = f"{path}, line {len(data[: error.start + 1].splitlines())}"
    else:
        return data
    # Windows-1252 decodes nearly anything, so first rule out the files that it would garble.
    if not data.decode(errors="ignore").isascii() or re.search(rb"[\xc0-\xff]{4}", data):
        raise DataError(
            f"{where}: this is neither UTF-8 nor plainly Windows-1252",
            fix=f'{_SAVE_AS_UTF8}; a table can also name its encoding, as in encoding="cp1251"',
        )
    return _recode(data, "windows-1252", path)
