"""The one HTTP client. It sorts every failure into the server's or the set-up's."""

import ipaddress
import json
import os
import re
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any, Self
from urllib.parse import urlsplit

from bakeoff.config import KEY_ENV
from bakeoff.errors import BakeoffError, ConfigError, Refused, ServerFault, SetupError, TooLong

# httpx otherwise imports its own command line, which triples its start-up time.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
import httpx  # noqa: E402

MAX_REPLY_BYTES = 16 * 2**20
BACK_OFF_S = (0.25, 0.5, 1.0)
MAX_WAIT_S = 60
CONNECT_TIMEOUT_S = 5
_PASSING = {408, 409, 425, 429}
_TOO_LONG = re.compile(
    r"exceed_context|prefill_memory|too long|longer than|exceeds? .{0,40}(context|length)"
    r"|(maximum|max|model's) (context|model len)|context (length|window|size).{0,40}(exceed|only)"
    r"|greater than the context",
    re.IGNORECASE,
)


class TimedOut(ServerFault):
    pass


@dataclass(frozen=True)
class Reply:
    body: dict[str, Any]
    raw: bytes
    warning: str | None


def origin(url: str) -> str:
    """The server's root, however the user wrote its address."""
    try:
        parts = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or parts.username or parts.query:
        raise ConfigError(
            "A server's url must look like http://127.0.0.1:8000, with no password or query; "
            "a key belongs in BAKEOFF_API_KEY."
        )
    path = parts.path.rstrip("/").removesuffix("/chat/completions").removesuffix("/v1")
    return f"{parts.scheme}://{parts.netloc}{path}"


def is_local(url: str) -> bool:
    host = urlsplit(origin(url)).hostname or ""
    with suppress(ValueError):
        address = ipaddress.ip_address(host)
        return address.is_loopback or address.is_unspecified
    return host == "localhost" or host.endswith(".localhost")


def parse_json(raw: bytes) -> Any:
    """The standard parser, since it takes the lone surrogates and infinities that servers send."""
    try:
        return json.loads(raw.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None


def dig(value: Any, *path: str | int) -> Any:
    """`value[a][b]...`, or None where a reply has another shape."""
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        return None
    return value


class Client:
    """One connection to one server, for one thread.

    The key is sent only after this server has asked for one, because several servers may share
    its variable. Redirects are never followed.
    """

    def __init__(self, url: str, key_env: str = KEY_ENV, key: str | None = None) -> None:
        self.url = origin(url)
        self._key_env = key_env
        self._key = key or os.environ.get(key_env, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise ConfigError(f"{key_env} holds characters that a key cannot have.")
        self._headers = {"content-type": "application/json", "accept-encoding": "identity"}
        if key:
            self._authorize()
        self._http = httpx.Client(
            trust_env=not is_local(self.url), verify=self.url.startswith("https")
        )
        self._watchdog = _Watchdog()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._watchdog.stop()
        self._http.close()

    def twin(self) -> "Client":
        """The same, for another thread."""
        key = self._key if "authorization" in self._headers else None
        return Client(self.url, self._key_env, key)

    def get(self, path: str) -> dict[str, Any]:
        """A server that is there but busy, as while it loads a model, gets a few more tries."""
        for wait_s in BACK_OFF_S:
            try:
                return self.send(path, None, timeout_s=30).body
            except ServerFault as fault:
                if fault.status in (None, 200):
                    raise
                time.sleep(max(wait_s, fault.wait_s))
        return self.send(path, None, timeout_s=30).body

    def peek(self, path: str) -> dict[str, Any]:
        """What a route says, or nothing where this server does not have it."""
        try:
            return self.get(path)
        except Refused:
            return {}
        except ServerFault as fault:
            if fault.status not in (200, 500):
                raise
            return {}

    def send(self, path: str, content: bytes | None, timeout_s: float) -> Reply:
        with self._open(path, content, timeout_s, {}) as response:
            raw = b"".join(self._chunks(response))
        body = parse_json(raw)
        if not isinstance(body, dict):
            raise ServerFault(f"{self.url} answered with something other than JSON.", 200)
        self._raise_if_error(body)
        return Reply(body, raw, response.headers.get("warning"))

    def stream(self, path: str, content: bytes, timeout_s: float) -> Iterator[dict[str, Any]]:
        """The server-sent events of a reply, as they arrive."""
        # llama.cpp drops the connection after a stream without saying so, under the next request.
        with self._open(path, content, timeout_s, {"connection": "close"}) as response:
            pending = b""
            for chunk in self._chunks(response):
                *lines, pending = (pending + chunk).split(b"\n")
                for line in lines:
                    field, _, data = line.partition(b":")
                    event = parse_json(data) if field in (b"data", b"error") else None
                    if isinstance(event, dict):
                        self._raise_if_error({"error": event} if field == b"error" else event)
                        yield event

    def redact(self, text: str) -> str:
        return text.replace(self._key, "[key]") if self._key else text

    def _authorize(self) -> None:
        self._headers["authorization"] = f"Bearer {self._key}"

    @contextmanager
    def _open(
        self, path: str, content: bytes | None, timeout_s: float, headers: dict[str, str]
    ) -> Iterator[httpx.Response]:
        self._watchdog.arm(timeout_s)
        try:
            response = self._start(path, content, timeout_s, headers)
            if response.status_code in (401, 403) and self._key:
                response.close()
                self._authorize()
                response = self._start(path, content, timeout_s, headers)
            try:
                if response.status_code != 200:
                    raise self._failure(response)
                yield response
                if self._watchdog.fired:
                    raise httpx.ReadTimeout("")
            finally:
                response.close()
        except (httpx.ConnectError, httpx.ConnectTimeout):
            raise ServerFault(f"Nothing answers at {self.url}.") from None
        except httpx.RequestError as error:
            if self._watchdog.fired or isinstance(error, httpx.TimeoutException):
                raise TimedOut(f"{self.url} took more than {timeout_s:g} s.") from None
            raise ServerFault(f"{self.url} broke off its reply.") from None
        finally:
            self._watchdog.disarm()

    def _start(
        self, path: str, content: bytes | None, timeout_s: float, headers: dict[str, str]
    ) -> httpx.Response:
        limits = {"connect": CONNECT_TIMEOUT_S, "read": timeout_s, "write": timeout_s}
        request = httpx.Request(
            "GET" if content is None else "POST",
            self.url + path,
            content=content,
            headers=self._headers | headers,
            extensions={"timeout": limits, "trace": self._watchdog.trace},
        )
        return self._http.send(request, stream=True)

    def _chunks(self, response: httpx.Response) -> Iterator[bytes]:
        size = 0
        for chunk in response.iter_bytes():
            if (size := size + len(chunk)) > MAX_REPLY_BYTES:
                raise ServerFault(f"{self.url} sent more than {MAX_REPLY_BYTES >> 20} MiB.", 200)
            yield chunk

    def _raise_if_error(self, body: dict[str, Any]) -> None:
        if body.get("error") or body.get("object") == "error":
            if _TOO_LONG.search(str(body)[:500]):
                raise TooLong("the server refused it")
            raise ServerFault(f"{self.url} sent an error under status 200.", 200)

    def _failure(self, response: httpx.Response) -> BakeoffError:
        status = response.status_code
        if status in (401, 403):
            problem = "refused the key in" if self._key else "wants a key; set it in"
            return SetupError(f"{self.url} {problem} {self._key_env} (environment or .env).")
        if 300 <= status < 400:
            return SetupError(f"{self.url} redirects elsewhere; set its final address as the url.")
        if status in _PASSING or (status >= 500 and status != 501):
            wait_s = _retry_after(response.headers)
            return ServerFault(f"{self.url} answered with status {status}.", status, wait_s)
        text = self.redact(b"".join(self._chunks(response)).decode(errors="replace"))[:500]
        if status == 413 or _TOO_LONG.search(text):
            return TooLong("the server refused it")
        return Refused(f"{self.url} refused a request with status {status}.", status, text)


def _retry_after(headers: httpx.Headers) -> float:
    value = headers.get("retry-after", "")
    for read in (
        lambda: float(headers.get("retry-after-ms", "")) / 1000,
        lambda: float(value),
        lambda: parsedate_to_datetime(value).timestamp() - time.time(),
    ):
        with suppress(ValueError):
            return float(min(MAX_WAIT_S, max(0, read())))  # type: ignore[no-untyped-call]
    return 0


class _Watchdog:
    """Cuts the connection at a deadline. httpx times each read, so a trickle never ends."""

    def __init__(self) -> None:
        self.fired = False
        self._deadline: float | None = None
        self._socket: socket.socket | None = None
        self._stopped = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def arm(self, seconds: float) -> None:
        self.fired = False
        self._deadline = time.monotonic() + seconds

    def disarm(self) -> None:
        self._deadline = None

    def stop(self) -> None:
        self._stopped.set()

    def trace(self, event: str, info: dict[str, Any]) -> None:
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            self._socket = info["return_value"].get_extra_info("socket")

    def _watch(self) -> None:
        while not self._stopped.wait(0.1):
            if (deadline := self._deadline) and time.monotonic() > deadline and self._socket:
                self.fired = True
                with suppress(OSError):
                    self._socket.shutdown(socket.SHUT_RDWR)
