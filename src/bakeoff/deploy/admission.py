"""Who may ask the service, and how much."""

import asyncio
import hmac
import ipaddress
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from starlette.requests import Request

from bakeoff.errors import ConfigError

KEY_ENV = "BAKEOFF_SERVE_KEY"
MAX_BODY_BYTES = 2 * 2**20
MAX_ROWS = 1000
MAX_WAITING = 256  # requests, counted before their bodies are read
BODY_S = 30


class Refusal(Exception):
    def __init__(self, status: int, detail: object, headers: dict[str, str] | None = None) -> None:
        self.status, self.detail, self.headers = status, detail, headers


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Admission:
    def __init__(self, host: str) -> None:
        self._key = os.fsencode(os.environ.get(KEY_ENV, "").strip())
        self._waiting = 0
        if not (self._key or is_loopback(host)):
            raise ConfigError(
                f"Other machines could reach '{host}', so set {KEY_ENV} to a long secret, which "
                "clients then send as `Authorization: Bearer KEY`."
            )

    def refusal(self, request: Request) -> Refusal | None:
        if self._key:
            scheme, _, given = request.headers.get("authorization", "").partition(" ")
            right = hmac.compare_digest(given.strip().encode("latin-1"), self._key)
            if right and scheme.lower() == "bearer":
                return None
            challenge = {"www-authenticate": "Bearer"}
            return Refusal(401, "Send the key as `Authorization: Bearer KEY`.", challenge)
        # Any web page can make a browser post to loopback, or point its own name there.
        host = re.sub(r":\d*$", "", request.headers.get("host", "")).strip("[]")
        if "origin" in request.headers or not is_loopback(host):
            return Refusal(403, f"Web pages and other host names need a key; set {KEY_ENV}.")
        return None

    @contextmanager
    def place(self) -> Iterator[None]:
        if self._waiting >= MAX_WAITING:
            problem = f"{MAX_WAITING} requests are waiting already; try again shortly."
            raise Refusal(429, problem, {"retry-after": "1"})
        self._waiting += 1
        try:
            yield
        finally:
            self._waiting -= 1


async def body_of(request: Request) -> bytearray:
    body, stated = bytearray(), int(request.headers.get("content-length", 0))
    try:
        async with asyncio.timeout(BODY_S):
            if stated <= MAX_BODY_BYTES:
                async for part in request.stream():
                    body += part
                    if len(body) > MAX_BODY_BYTES:
                        break
    except TimeoutError:
        raise Refusal(408, f"The body took over {BODY_S} s.", {"connection": "close"}) from None
    if max(stated, len(body)) > MAX_BODY_BYTES:
        raise Refusal(413, f"A body may have {MAX_BODY_BYTES // 2**20} MiB; send fewer rows.")
    return body
