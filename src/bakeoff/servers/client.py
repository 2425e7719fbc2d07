"""The one HTTP client. Every failure leaves it as the server's or the set-up's."""

import functools
import ipaddress
import json
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import urlsplit

import httpx

from bakeoff.errors import BakeoffError, ConfigError, Refused, ServerFault
from bakeoff.servers import faults
from bakeoff.servers.faults import TimedOut
from bakeoff.servers.wire import Wire

MAX_REPLY_BYTES = 16 * 2**20
_parsed = functools.lru_cache(maxsize=256)(httpx.URL)


@dataclass(frozen=True)
class Reply:
    body: dict[str, Any]
    raw: bytes
    warning: str | None


def origin(url: str) -> str:
    """The server's root, however the user wrote its address."""
    try:
        parts = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
        valid = parts.scheme in ("http", "https") and parts.port != 0
        valid = valid and bool(_parsed(parts.geturl()).host)
    except (ValueError, httpx.InvalidURL):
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
    """One connection to one server, for one thread. Redirects are never followed.

    `key` is this server's own. The key in `key_env` is sent only once the server has asked for one,
    and `permit`, which raises if the key may be another server's, has returned.
    """

    def __init__(
        self,
        url: str,
        key_env: str = "",
        key: str | None = None,
        *,
        permit: Callable[[], None] = lambda: None,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        self.url = origin(url)
        self._key_env = key_env
        self._key = key or os.environ.get(key_env, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise ConfigError(f"{key_env} holds characters that a key cannot have.")
        self._permit = permit
        self._headers = {"content-type": "application/json", "accept-encoding": "identity"}
        if key:
            self._authorize()
        self._given = transport
        self._transport = transport or Wire(self.url, direct=is_local(self.url))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._transport.close()

    @property
    def sends_key(self) -> bool:
        return "authorization" in self._headers

    def twin(self) -> "Client":
        """The same, for another thread."""
        key = self._key if self.sends_key else None
        return Client(self.url, self._key_env, key, permit=self._permit, transport=self._given)

    def get(self, path: str) -> dict[str, Any]:
        """A server that is there but busy, as while it loads a model, gets a few more tries."""
        return faults.retrying(
            lambda: self.send(path, None, timeout_s=30).body,
            passing=lambda fault: fault.status not in (None, 200),
            load_s=0,
        )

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
        try:
            response = self._start(path, content, timeout_s, headers)
            if response.status_code in (401, 403) and self._key:
                response.close()
                self._permit()
                self._authorize()
                response = self._start(path, content, timeout_s, headers)
            with closing(response):
                if response.status_code != 200:
                    raise self._failure(response)
                yield response
        except httpx.ConnectError:
            raise faults.Unreachable(f"Nothing answers at {self.url}.") from None
        except httpx.TimeoutException:
            raise TimedOut(f"{self.url} took more than {timeout_s:g} s.") from None
        except (httpx.RequestError, zlib.error):
            raise ServerFault(f"{self.url} broke off its reply.") from None

    def _start(
        self, path: str, content: bytes | None, timeout_s: float, headers: dict[str, str]
    ) -> httpx.Response:
        request = httpx.Request(
            "GET" if content is None else "POST",
            _parsed(self.url + path),
            content=content,
            headers=self._headers | headers,
            extensions={"timeout": {"read": timeout_s}},
        )
        return self._transport.handle_request(request)

    def _chunks(self, response: httpx.Response) -> Iterator[bytes]:
        """httpx would unpack a compressed chunk whole, however large it grew."""
        assert isinstance(response.stream, httpx.SyncByteStream)
        packed = response.headers.get("content-encoding") in ("gzip", "deflate")
        unpacker = zlib.decompressobj(wbits=47) if packed else None  # 47: either header
        room = MAX_REPLY_BYTES
        for chunk in response.stream:
            plain = unpacker.decompress(chunk, room + 1) if unpacker else chunk
            if (room := room - len(plain)) < 0:
                raise ServerFault(f"{self.url} sent more than {MAX_REPLY_BYTES >> 20} MiB.", 200)
            yield plain

    def _raise_if_error(self, body: dict[str, Any]) -> None:
        if body.get("error") or body.get("object") == "error":
            raise faults.failure(self.url, 200, {}, self.redact(str(body)))

    def _failure(self, response: httpx.Response) -> BakeoffError:
        if response.status_code in (401, 403):
            problem = "refused the key in" if self._key else "wants a key; set it in"
            where = f"{problem} {self._key_env} (environment or .env)"
            return faults.Locked(f"{self.url} {where if self._key_env else 'wants a key'}.")
        text = self.redact(b"".join(self._chunks(response)).decode(errors="replace"))
        return faults.failure(self.url, response.status_code, response.headers, text)
