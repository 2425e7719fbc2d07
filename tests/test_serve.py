import json
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest
import typesafe_sdk as jev
import uvicorn
from fake_server import Raw, target_of
from helpers import COLOURS, wait_for

from bakeoff.data.wording import Wording
from bakeoff.deploy import Decider, admission, member, systemone
from bakeoff.deploy.service import Service
from bakeoff.errors import ConfigError, DataError

QUESTION = "What colour is it?"


@pytest.fixture
def service(project, monkeypatch):
    """Exports the tasks, serves them on a port of our own, and returns a client of it."""
    monkeypatch.setattr(member, "RETRY_S", 0)
    with ExitStack() as stack:

        def start(*tasks):
            project.infer()
            for task in tasks:
                project.cli("export", "--task", task, "--model", "alpha", "--out", f"{task}.json")
            deciders = [stack.enter_context(Decider(f"{task}.json")) for task in tasks]
            app = Service(deciders, admission.Admission("127.0.0.1")).app
            server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            threading.Thread(target=server.run, args=([listener],), daemon=True).start()
            wait_for(lambda: server.started)
            stack.callback(setattr, server, "should_exit", True)
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            return stack.enter_context(httpx.Client(base_url=url, trust_env=False, timeout=30))

        yield start


def test_it_answers_as_decide_does_however_requests_interleave(project, service):
    client = service("colours")
    texts = [f"item {n} is {COLOURS[n % 3]}" for n in range(12)] + [""]
    expected = list(map(json.loads, project.cli("decide", "colours.json", *texts).splitlines()))
    bodies = [{"text": text} for text in texts] + [{"row": {"text": texts[1]}}, {"rows": texts}]
    with ThreadPoolExecutor(8) as threads:
        got = list(threads.map(lambda body: client.post("/v1/decide", json=body).json(), bodies))
    assert got == [*expected, expected[1], {"answers": expected}]
    assert client.post("/v1/decide", json={"rows": []}).json() == {"answers": []}


def test_the_typesafe_client_gets_what_was_measured_and_nothing_else(project, service):
    project.add_colours(12, ["no", "yes"], name="flag")
    project.add_colours(12, ["lo", "mid", "hi"], "--levels", "lo,mid,hi", name="level")
    client = service("colours", "flag", "level")
    options = dict.fromkeys(reversed(COLOURS))
    with jev.TypeSafeClient(api_key="unused", base_url=str(client.base_url)) as sdk:
        questions = {
            "colours": jev.Choice(instructions=QUESTION, criteria=options),
            "flag": jev.Noul(instructions=QUESTION),
            "level": jev.Score(criteria=["lo", "mid", "hi"]),
        }
        reply = sdk.system_one(state="red yes hi", questions=questions)
        assert reply.answers["colours"].choice == "red" and reply.usage.input_tokens > 0
        assert reply.answers["flag"].noul == pytest.approx(0.9)
        assert reply.answers["level"].score == pytest.approx(1.85)
        assert [model.name for model in sdk.models.list().models] == list(questions)
        for name, question in (
            ("spam", questions["flag"]),
            ("colours", questions["flag"]),
            ("colours", jev.Choice(criteria={"red": None, "blue": None})),
            ("colours", jev.Choice(criteria=options | {"red": "also pink"})),
            ("flag", jev.Noul(instructions="Is it not so?")),
            ("level", jev.Score(criteria=["hi", "mid", "lo"])),
        ):
            with pytest.raises(jev.TypeSafeAPIError, match=f"What is served.*{QUESTION}") as caught:
                sdk.system_one(state="red", questions={name: question})
            assert caught.value.status == 422
    assert "one of colours, flag, level" in client.post("/v1/decide", json={"text": "red"}).text
    assert client.post("/v1/decide", json={"text": "yes", "task": "flag"}).json()["label"] == "yes"


def test_a_quoted_cell_comes_from_the_instructions_or_the_state():
    task = Wording(
        name="t",
        type="noul",
        question="Answer: {q}?",
        text=["p"],
        quoted=["q"],
        labels=["no", "yes"],
        seed=0,
    )
    filled, row = systemone.Question("noul", "Answer: is it wet?"), {"p": "Rain", "q": "is it wet"}
    assert systemone.row(task, filled, "Rain") == row == systemone.row(task, filled, row)
    assert systemone.row(task, systemone.measured(task), row) == row
    with pytest.raises(DataError, match="other instructions"):
        systemone.row(task, filled, row | {"q": "is it dry"})
    with pytest.raises(DataError, match="the keys p, q"):
        systemone.row(task, systemone.measured(task), "Rain")


def test_bad_large_and_foreign_requests_are_refused_before_the_model(service, server):
    client = service("colours")
    server.requests = []
    large = b" " * (admission.MAX_BODY_BYTES + 1)
    fine = {"json": {"text": "red"}}
    for status, request in (
        (422, {"content": b"{"}),
        (422, {"content": b'{"text": "\xff"}'}),
        (422, {"content": b'{"row": {"text": ' + b"[" * 100_000}),
        (422, {"json": {"text": "a", "rows": []}}),
        (422, {"json": {"txt": "a"}}),
        (422, {"json": {"rows": ["red", {"body": "red"}]}}),
        (413, {"json": {"rows": ["red"] * (admission.MAX_ROWS + 1)}}),
        (413, {"content": large}),
        (413, {"content": iter([large])}),
        (403, fine | {"headers": {"host": "localhost.example.invalid"}}),
        (403, fine | {"headers": {"origin": "http://example.invalid"}}),
    ):
        assert client.post("/v1/decide", **request).status_code == status, str(request)[:80]
    assert not server.requests
    for host in ("localhost:1", "[::1]:1"):
        assert client.post("/v1/decide", **fine, headers={"host": host}).status_code == 200


def test_a_full_queue_refuses_at_once_and_loses_nothing(service, server, monkeypatch):
    client = service("colours")
    monkeypatch.setattr(admission, "MAX_WAITING", 1)
    release, server.requests = threading.Event(), []
    server.script = lambda *_: release.wait(30) and None
    with ThreadPoolExecutor() as threads:
        first = threads.submit(client.post, "/v1/decide", json={"text": "red"})
        wait_for(lambda: server.requests)
        refused = client.post("/v1/decide", json={"text": "red"})
        assert client.get("/health").status_code == 200
        release.set()
    assert (refused.status_code, first.result().status_code) == (429, 200)


def test_a_key_is_needed_once_it_is_set(service, monkeypatch):
    monkeypatch.setenv(admission.KEY_ENV, "s3cret")
    client = service("colours")
    for given, status in (
        (b"", 401),
        (b"Bearer s3cre", 401),
        (b"Bearer \xe9", 401),
        (b"Bearer s3cret", 200),
    ):
        headers = {"authorization": given}
        assert (
            client.post("/v1/decide", json={"text": "red"}, headers=headers).status_code == status
        )
        assert client.get("/v1/models", headers=headers).status_code == status
        assert ("tasks" in client.get("/health", headers=headers).json()) == (status == 200)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example.invalid"])
def test_no_other_address_is_admitted_without_a_key(host, monkeypatch):
    monkeypatch.setenv(admission.KEY_ENV, " ")
    with pytest.raises(ConfigError, match=admission.KEY_ENV):
        admission.Admission(host)


def test_a_back_end_that_is_down_or_swapped_gives_503_until_it_is_back(service, server):
    client = service("colours")

    def statuses():
        reply = client.post("/v1/decide", json={"text": "red"})
        return reply.status_code, client.get("/health").status_code

    server.stop()
    assert client.get("/health").status_code == 503 and statuses() == (503, 503)
    server.digest = "d2"
    server.start()
    assert statuses() == (503, 503) and "different model" in client.get("/health").text
    server.digest = "d1"
    assert statuses() == (200, 200)
    server.script = lambda *_: Raw(500)  # it still lists the model
    assert statuses() == (503, 503)
    server.script = None
    assert client.get("/health").status_code == 200


def test_it_starts_before_its_model_logs_no_text_and_ends_what_is_in_flight(project, server):
    project.infer()
    project.cli("export")
    with pytest.raises(ConfigError, match="Two winners"):
        project.cli("serve", "winner.json", "winner.json", "--port", 0)
    with pytest.raises(ConfigError, match="choose another --host or --port"):
        project.cli("serve", "winner.json", "--port", server.port)

    def terminate(request, _):
        if "private" in target_of(request):
            process.send_signal(signal.SIGTERM)
            time.sleep(0.3)

    server.stop()
    with project.start("bakeoff serve winner.json --port 0") as process:
        try:
            assert "503 until its model is there" in process.stdout.readline()
            url = process.stdout.readline().split()[-1]
            server.script = terminate
            server.start()
            with httpx.Client(base_url=url, trust_env=False, timeout=30) as client:
                wait_for(lambda: client.get("/health").status_code == 200)
                reply = client.post("/v1/decide?private", json={"text": "private red"})
            log = process.communicate(timeout=30)[0]
        finally:
            process.kill()
    assert reply.json()["label"] == "red" and process.returncode == 0 and "private" not in log
