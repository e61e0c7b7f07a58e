"""One HTTP request, bounded in time, size and retries, whose key goes to the named server and into no message."""

from __future__ import annotations

import os
import random
import time
import urllib.request
from datetime import UTC
from email.message import Message
from email.utils import parsedate_to_datetime
from http.client import HTTPException, IncompleteRead
from typing import Any
from urllib.parse import SplitResult, urlsplit

from einlog.diagnostics import EinlogError, RunError

MAX_REPLY = 2**27
MAX_WAIT = 60.0
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def split_url(url: str) -> SplitResult:
    try:
        parts = urlsplit(url)
        plain = url.isascii() and url.isprintable() and " " not in url and not set(parts.netloc) & set("@\\%")
        if plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts
    except ValueError:
        pass
    raise EinlogError(
        f"{shown(url)!r} is not an address that Einlog will call",
        fix="write http:// or https://, a host and a path, with no user name, and percent-encode spaces and accents",
    )


def shown(url: str) -> str:
    """The address without the parts that may hold a secret."""
    return url.partition("?")[0].rpartition("@")[2][:200]


def read_key(variable: str) -> str:
    if not (key := os.environ.get(variable, "").strip()):
        # A key pasted in place of a variable's name must not be printed.
        name = variable if variable.isidentifier() and variable.isupper() else "named for the key"
        raise RunError(f"the environment variable {name} is not set", fix="put the key in it; give its name, not a key")
    return key


def request(url: str, body: bytes | None, key: str, *, timeout: float, retries: int) -> str:
    """GET, or POST a JSON body. `timeout` is for one attempt. Redirects are not followed."""
    if not (key.isascii() and key.isprintable()):
        raise RunError("the key holds a character that no key can", fix="copy it again")
    for attempt in range(retries + 1):
        wait = 0.5 * 2 ** min(attempt, 4) * random.uniform(0.75, 1)
        try:
            status, headers, text = _attempt(url, body, key, timeout)
        except (OSError, HTTPException) as error:
            reason = getattr(error, "reason", error)
            late = isinstance(reason, TimeoutError)
            cause = f"gave no whole answer in {timeout:g} s" if late else f"cannot be reached: {reason}"
            fix = "raise the timeout" if late else "check the address, and that the server is running"
        else:
            if 200 <= status < 300:
                return text
            said = " ".join((text.replace(key, "[key]") if key else text).split())[:300]
            cause, fix = f"answered {status}: {said!r}", _advice(status)
            if status not in (408, 409, 429) and status < 500:
                break
            wait = _retry_after(headers, wait)
            if wait > MAX_WAIT:
                cause += f", and asks for a wait of {wait:.0f} s"
                break
        if attempt < retries:
            time.sleep(wait)
    raise RunError(f"{shown(url)} {cause}" + (f" (attempt {attempt + 1})" if attempt else ""), fix=fix)


def _attempt(url: str, body: bytes | None, key: str, timeout: float) -> tuple[int, Message, str]:
    headers = {"User-Agent": "einlog"}
    if key:
        headers["Authorization"] = f"Bearer {key}"
    if body is not None:
        headers["Content-Type"] = "application/json"
    # The default opener also follows redirects, and opens file: and ftp: addresses.
    opener = urllib.request.OpenerDirector()
    if split_url(url).hostname not in _LOOPBACK:
        opener.add_handler(urllib.request.ProxyHandler())
    opener.add_handler(urllib.request.HTTPHandler())
    opener.add_handler(urllib.request.HTTPSHandler())
    deadline = time.monotonic() + timeout
    with opener.open(urllib.request.Request(url, body, headers), timeout=timeout) as reply:
        data = _read(reply, url, deadline)
    try:
        charset = reply.headers.get_content_charset("utf-8")
        return reply.status, reply.headers, data.decode(charset, "strict" if reply.status < 300 else "replace")
    except (LookupError, UnicodeDecodeError):
        raise RunError(f"{shown(url)} answered {reply.status}, with bytes that are not text") from None


def _read(reply: Any, url: str, deadline: float) -> bytearray:
    """The socket's time-out is for each read, so a trickle would outlast it."""
    data = bytearray()
    while piece := reply.read1(2**16):
        data += piece
        if time.monotonic() > deadline:
            raise TimeoutError
        if len(data) > MAX_REPLY:
            raise RunError(f"{shown(url)} answered with more than {MAX_REPLY:,} bytes")
    if reply.length:
        raise IncompleteRead(bytes(data), reply.length)
    return data


def _retry_after(headers: Message, default: float) -> float:
    """Seconds to wait. The header holds seconds or a date; OpenAI adds a finer one."""
    for name, unit in (("Retry-After-Ms", 0.001), ("Retry-After", 1)):
        try:
            if (seconds := float(headers.get(name, "")) * unit) >= 0:
                return seconds
        except ValueError:
            continue
    try:
        date = parsedate_to_datetime(headers.get("Retry-After", ""))
    except ValueError:
        return default
    return max(0.0, date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time())


def _advice(status: int) -> str:
    if status < 400:
        return "give the address that it redirects to; Einlog follows no redirect"
    if status in (401, 403):
        return "name the environment variable that holds a valid key"
    return "try again later" if status == 429 or status >= 500 else "check the address and the request"
