"""Whose failure a reply is, and how the server's are ridden out."""

import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import TypeVar

from bakeoff.errors import BakeoffError, Refused, ServerFault, SetupError, TooLong

T = TypeVar("T")
BACK_OFF_S = (0.25, 0.5, 1.0)
MAX_WAIT_S = 60
LOAD_S = 600  # that a server may take to load a model
LOAD_POLL_S = 2
_PASSING = {408, 409, 425, 429}
_TOO_LONG = re.compile(
    r"exceed_context|too long|longer than|exceeds? .{0,40}(context|length)"
    r"|(maximum|max|model's) (context|model len)|context (length|window|size).{0,40}(exceed|only)"
    r"|greater than the context",
    re.IGNORECASE,
)
_NO_MEMORY = re.compile(r"prefill_memory_(exceeded|aborted)")
_LOADING = re.compile(r"loading|being loaded|busy", re.IGNORECASE)


class Answered(ServerFault):
    """The server is there, and said that it failed."""

    def __init__(self, message: str, status: int, wait_s: float = 0, detail: str = "") -> None:
        super().__init__(message, status, wait_s)
        # The server's own words may echo the input, so they are neither shown nor stored.
        self.detail = detail

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), (str(self), self.status, self.wait_s)


class Loading(Answered):
    pass


class OutOfMemory(Answered):
    pass


class TimedOut(ServerFault):
    pass


class Unreachable(ServerFault):
    pass


class Locked(SetupError):
    """The server wants a key that it has not been given."""


def failure(url: str, status: int, headers: Mapping[str, str], text: str) -> BakeoffError:
    """What an error reply means. Its status may be 200."""
    if 300 <= status < 400:
        return SetupError(f"{url} redirects elsewhere; set its final address as the url.")
    wait_s, detail = _retry_after(headers), text[:500]
    if status == 507 or _NO_MEMORY.search(text):
        problem = f"{url} has too little memory; unload other models, or raise its memory limit."
        return OutOfMemory(problem, status, wait_s, detail)
    if status in (409, 503) and _LOADING.search(detail):
        return Loading(f"{url} is still loading a model.", status, wait_s or LOAD_POLL_S, detail)
    if status in _PASSING or (status >= 500 and status != 501):
        return Answered(f"{url} answered with status {status}.", status, wait_s, detail)
    if status == 413 or says_too_long(detail):
        return TooLong("the server refused it")
    if status == 200:
        return Answered(f"{url} sent an error under status 200.", status, wait_s, detail)
    return Refused(f"{url} refused a request with status {status}.", status, detail)


def says_too_long(detail: str) -> bool:
    return bool(_TOO_LONG.search(detail))


def retrying(
    attempt: Callable[[], T],
    pause: Callable[[float], None] = time.sleep,
    *,
    passing: Callable[[ServerFault], bool] = lambda fault: not isinstance(fault, TimedOut),
    load_s: float = LOAD_S,
) -> T:
    """`attempt`, tried a few more times after a `passing` fault, and while a model loads."""
    waits = list(BACK_OFF_S)
    while True:
        try:
            return attempt()
        except ServerFault as fault:
            if isinstance(fault, Loading) and load_s > 0:
                load_s -= fault.wait_s
                pause(fault.wait_s)
            elif waits and passing(fault):
                pause(max(waits.pop(0), fault.wait_s))
            else:
                raise


def _retry_after(headers: Mapping[str, str]) -> float:
    value = headers.get("retry-after", "")
    for read in (
        lambda: float(headers.get("retry-after-ms", "")) / 1000,
        lambda: float(value),
        lambda: parsedate_to_datetime(value).timestamp() - time.time(),
    ):
        with suppress(ValueError):
            return float(min(MAX_WAIT_S, max(0, read())))  # type: ignore[no-untyped-call]
    return 0
