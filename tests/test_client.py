"""The HTTP client: deadlines, limits, and whose fault a reply is."""

import gzip
import os
import pickle
import subprocess
import sys
import time
import tracemalloc

import httpx
import pytest
from fake_server import Raw

from bakeoff.errors import ConfigError, Refused, ServerFault, TooLong
from bakeoff.servers import client as module
from bakeoff.servers import faults
from bakeoff.servers.client import Client, origin
from bakeoff.servers.wire import Wire


def answering(*responses, **settings):
    """A client that needs no socket."""
    left = list(responses)
    return Client("box.invalid", transport=httpx.MockTransport(lambda _: left.pop(0)), **settings)


def post(client, timeout_s=5):
    return client.send("/v1/chat/completions", b"{}", timeout_s).body


@pytest.mark.parametrize(
    ("status", "said", "kind"),
    [
        (400, "Prefill context too long; prefill_memory_exceeded", faults.OutOfMemory),
        (200, "prefill_memory_exceeded", faults.OutOfMemory),
        (507, "The model exceeds the limit", faults.OutOfMemory),
        (409, "Model 'a' is already being loaded", faults.Loading),
        (503, "Loading model", faults.Loading),
        (502, "invalid output", faults.Answered),
        (200, "failed", faults.Answered),
        (400, "exceed_context_size_error", TooLong),
        (400, "unknown field", Refused),
    ],
)
def test_an_error_reply_is_sorted_by_its_cause(status, said, kind):
    with pytest.raises(kind) as caught:
        post(answering(httpx.Response(status, json={"error": said})))
    assert type(caught.value) is kind and said not in str(caught.value)
    assert ("memory" in str(caught.value)) == (kind is faults.OutOfMemory)


def test_a_faults_detail_has_no_key_and_does_not_travel():
    with pytest.raises(ServerFault) as caught:
        post(answering(httpx.Response(502, text="Secret row, sk-one"), key="sk-one"))
    assert caught.value.detail == "Secret row, [key]"
    assert b"Secret" not in (sent := pickle.dumps(caught.value))
    assert pickle.loads(sent).status == 502


def test_a_load_is_waited_for_longer_than_another_fault():
    waits = []
    loading = [httpx.Response(409, text="still loading") for _ in range(100)]
    client = answering(*loading, httpx.Response(200, json={"a": 1}))
    assert faults.retrying(lambda: post(client), waits.append) == {"a": 1} and sum(waits) == 200
    client = answering(*[httpx.Response(500) for _ in range(4)])
    with pytest.raises(ServerFault, match="status 500"):
        faults.retrying(lambda: post(client), waits.append)
    assert len(waits) == 103


def test_a_trickle_ends_at_the_deadline_and_spoils_no_later_reply(server):
    def trickle():
        for _ in range(100):
            time.sleep(0.05)
            yield b" "

    server.script = lambda *_: Raw(200, trickle()) if len(server.requests) == 1 else {"a": 1}
    with Client(server.url) as client:
        with pytest.raises(faults.TimedOut):
            post(client, timeout_s=0.2)
        assert post(client) == {"a": 1}


def test_a_reply_that_is_cut_short_is_no_reply(server):
    server.script = lambda *_: Raw(200, iter([b"{}"]), {"content-length": 10})
    with Client(server.url) as client, pytest.raises(ServerFault, match="broke off"):
        post(client)


def test_one_connection_is_kept_until_the_server_ends_it(server):
    with Client(server.url) as client:
        assert post(client) == post(client) == {} and len(server._http.open) == 1
        server.stop()
        server.start()
        assert post(client) == {}


@pytest.mark.parametrize("times", [1, 2])
def test_a_compressed_reply_is_unpacked_no_further_than_the_limit(server, monkeypatch, times):
    monkeypatch.setattr(module, "MAX_REPLY_BYTES", 2**20)
    body = bytes(40 * 2**20)
    for _ in range(times):
        body = gzip.compress(body)
    server.script = lambda *_: Raw(200, body, {"content-encoding": ", ".join(["gzip"] * times)})
    tracemalloc.start()
    try:
        with Client(server.url) as client, pytest.raises(ServerFault):
            post(client)
        assert tracemalloc.get_traced_memory()[1] < 8 * 2**20
    finally:
        tracemalloc.stop()


def test_a_small_compressed_reply_is_read(server):
    server.script = lambda *_: Raw(200, gzip.compress(b'{"a": 1}'), {"content-encoding": "gzip"})
    with Client(server.url) as client:
        assert post(client) == {"a": 1}


def test_a_proxy_is_obeyed_for_a_server_that_is_not_reached_directly(serve, monkeypatch):
    proxy, target = serve(), serve()
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("http_proxy", proxy.url.replace("//", "//me:word@"))
    with Client(target.url, transport=Wire(target.url, direct=False)) as client:
        post(client)
    assert proxy.headers[0]["proxy-authorization"] == "Basic bWU6d29yZA==" and not target.headers
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Client(target.url, transport=Wire(target.url, direct=False)) as client:
        post(client)
    assert len(proxy.headers) == 1 and "proxy-authorization" not in target.headers[0]


@pytest.mark.parametrize("url", ["http://", "ftp://box", "box:port", "http://\0"])
def test_what_is_no_address_is_refused(url):
    with pytest.raises(ConfigError, match="must look like"):
        origin(url)


def test_importing_the_client_changes_no_other_library():
    code = "import sys, bakeoff.servers.client; assert sys.modules.get('httpx._main', 1)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
