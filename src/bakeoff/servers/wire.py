"""An httpx transport over one connection, whose timeout covers the whole exchange.

httpx's own times each read, so a reply that trickles never ends. It also spends longer on a
request than a quick server does, and that time would be charged to the model.
"""

import base64
import functools
import http.client
import io
import selectors
import socket
import ssl
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx

from bakeoff.errors import ConfigError

CONNECT_TIMEOUT_S = 5
_trusted = functools.cache(httpx.create_ssl_context)


class Wire(httpx.BaseTransport):
    def __init__(self, url: str, *, direct: bool) -> None:
        """Unless `direct`, the proxy variables are obeyed."""
        server = httpx.URL(url)
        proxy = None if direct else _proxy(server)
        self._context: ssl.SSLContext | None = _trusted() if server.scheme == "https" else None
        self._connection = self._connection_to(proxy or server)
        self._forwarded = bool(proxy) and not self._context
        self._credentials = _credentials(proxy) if proxy else {}
        if proxy and self._context:
            self._connection.set_tunnel(server.host, server.port or 443, self._credentials)

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        connection, timeout_s = self._connection, request.extensions["timeout"]["read"]
        deadline = time.monotonic() + timeout_s
        if connection.sock and _has_hung_up(connection.sock):
            connection.close()
        if not connection.sock:
            self._connect()
        target, headers = request.url.raw_path.decode(), dict(request.headers.items())
        if self._forwarded:
            target, headers = str(request.url), headers | self._credentials
        with _closing_on_failure(connection):
            connection.sock.settimeout(timeout_s)
            connection.request(request.method, target, request.content or None, headers)
            connection.response_class = functools.partial(_response, deadline)  # type: ignore[assignment]
            response = connection.getresponse()
        found = [(k.encode("latin-1"), v.encode("latin-1")) for k, v in response.getheaders()]
        return httpx.Response(response.status, headers=found, stream=_Body(connection, response))

    def close(self) -> None:
        self._connection.close()

    def _connection_to(self, url: httpx.URL) -> http.client.HTTPConnection:
        port = url.port or (443 if url.scheme == "https" else 80)
        if self._context:
            return http.client.HTTPSConnection(
                url.host, port, timeout=CONNECT_TIMEOUT_S, context=self._context
            )
        return http.client.HTTPConnection(url.host, port, timeout=CONNECT_TIMEOUT_S)

    def _connect(self) -> None:
        self._connection.response_class = http.client.HTTPResponse  # for a proxy's own reply
        try:
            self._connection.connect()
        except (OSError, UnicodeError, http.client.HTTPException) as error:
            self._connection.close()
            raise httpx.ConnectError(str(error)) from None


class _Body(httpx.SyncByteStream):
    def __init__(
        self, connection: http.client.HTTPConnection, response: http.client.HTTPResponse
    ) -> None:
        self._connection = connection
        self._response = response
        self._whole = False

    def __iter__(self) -> Iterator[bytes]:
        with _closing_on_failure(self._connection):
            while chunk := self._response.read1(2**16):
                yield chunk
            if self._response.length:
                raise http.client.IncompleteRead(b"")
        self._whole = True

    def close(self) -> None:
        self._response.close()
        if not self._whole:  # the rest would be taken for the next reply
            self._connection.close()


class _UntilDeadline(io.RawIOBase):
    """A socket's bytes, each read being given only the time that is left."""

    def __init__(self, sock: socket.socket, deadline: float) -> None:
        self._sock = sock
        self._bytes = sock.makefile("rb", buffering=0)
        self._deadline = deadline

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError
        self._sock.settimeout(left)
        return self._bytes.readinto(buffer)

    def close(self) -> None:
        self._bytes.close()
        super().close()


def _response(deadline: float, sock: socket.socket, method: str) -> http.client.HTTPResponse:
    response = http.client.HTTPResponse(sock, method=method)
    response.fp.close()
    response.fp = io.BufferedReader(_UntilDeadline(sock, deadline))
    return response


@contextmanager
def _closing_on_failure(connection: http.client.HTTPConnection) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, http.client.HTTPException) as error:
        connection.close()
        kind = httpx.ReadTimeout if isinstance(error, TimeoutError) else httpx.ReadError
        raise kind(type(error).__name__) from None
    except KeyboardInterrupt:
        connection.close()
        raise


def _has_hung_up(sock: socket.socket) -> bool:
    """Between requests, the only thing that there can be to read is the end."""
    with selectors.DefaultSelector() as selector:
        selector.register(sock, selectors.EVENT_READ)
        return bool(selector.select(0))


def _proxy(server: httpx.URL) -> httpx.URL | None:
    proxies = urllib.request.getproxies()
    named = proxies.get(server.scheme) or proxies.get("all")
    if not named or urllib.request.proxy_bypass(server.netloc.decode()):
        return None
    proxy = httpx.URL(named if "://" in named else f"http://{named}")
    if proxy.scheme != "http":
        raise ConfigError(f"Only an http:// proxy can be used; or put {server.host} in NO_PROXY.")
    return proxy


def _credentials(proxy: httpx.URL) -> dict[str, str]:
    if not proxy.username:
        return {}
    token = base64.b64encode(f"{proxy.username}:{proxy.password}".encode()).decode()
    return {"proxy-authorization": f"Basic {token}"}
