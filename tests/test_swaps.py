"""Other weights under an old name, on servers that give no digest."""

import itertools
import json
import random

import msgspec
import pytest
from fake_server import FakeServer, Raw

from bakeoff import files
from bakeoff.config import Model, Server
from bakeoff.measure.sighting import sight, sight_all
from bakeoff.servers import facts, faults, identity, replies


class Weighted(FakeServer):
    """Its replies follow from `weights`, give or take `noise`."""

    weights, noise, loaded, listings = "first", 0.02, True, 0

    def get(self, path):
        self.listings += path == "/v1/models"
        if path == "/v1/models/status":
            return {"models": [{"id": name, "loaded": self.loaded} for name in self.models]}
        if path == "/api/v1/models":
            held = [{}] if self.loaded else []
            return {"models": [{"key": name, "loaded_instances": held} for name in self.models]}
        reply = super().get(path)
        if path == "/v1/models" and self.kind == "generic":
            for entry in reply["data"]:
                entry["status"] = {"value": "loaded" if self.loaded else "unloaded"}
        return reply

    def post(self, path, request):
        self.requests.append(request)
        if self.script and (scripted := self.script(request, None)):
            return scripted
        weights = self.weights() if callable(self.weights) else self.weights
        own, rounding = random.Random(f"{weights}{request}"), random.Random(len(self.requests))
        values = [-4 * own.random() + rounding.uniform(0, self.noise) for _ in range(64)]
        if path == "/v1/embeddings":
            return {"data": [{"embedding": [value + 2 for value in values]}]}
        if path == "/v1/systemone":
            labels = request["questions"]["decision"]["criteria"]
            chances = {label: 2.7**value for label, value in zip(labels, values, strict=False)}
            return {"answers": {"decision": {"probabilities": chances}}}
        choice = {"message": {"content": str(own.random())}}
        if request.get("logprobs") and self.top_logprobs:
            top = [{"token": f"t{n}", "logprob": values[n]} for n in range(5)]
            choice["logprobs"] = {"content": [{"top_logprobs": top}]}
        return {"choices": [choice]}


@pytest.fixture
def on(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(facts, "OMLX_SETTINGS_FILE", str(tmp_path / "omlx.json"))
    started = []

    def start(kind="generic", embedding=False, **settings):
        started.append(server := Weighted(kind, **settings))
        return server, Model("alpha", Server(kind, server.url), "alpha", embedding=embedding)

    yield start
    for server in started:
        server.stop()
        server.release()


@pytest.mark.parametrize(
    "settings",
    [
        {"kind": "generic"},
        {"kind": "generic", "top_logprobs": 0},
        {"kind": "generic", "embedding": True},
        {"kind": "omlx"},
        {"kind": "lmstudio"},
        {"kind": "systemone"},
        {"kind": "vllm"},
    ],
    ids=str,
)
def test_a_swap_is_noticed_rounding_is_not_and_earlier_weights_are_known_again(on, settings):
    server, model = on(**settings)
    first = sight(model).identity
    assert first.replies and sight(model).settled(model).identity == first
    assert identity.unchanged(model, first) is identity.same_weights(model, first) is True
    server.weights = "second"
    assert identity.unchanged(model, first) is identity.same_weights(model, first) is False
    assert sight(model).identity != first
    server.weights = "first"
    assert sight(model).identity == first
    assert all("side door" in json.dumps(request) for request in server.requests)


def test_a_digest_makes_questions_needless(on):
    server, model = on("ollama")
    assert identity.unchanged(model, sight(model).settled(model).identity) is True
    assert not server.requests


@pytest.mark.parametrize("kind", ["omlx", "lmstudio", "generic", "mlx_lm"])
def test_a_model_is_loaded_only_when_it_is_about_to_be_measured(on, kind):
    server, model = on(kind, loaded=False)
    seen = sight(model)
    assert not server.requests
    settled = seen.settled(model)
    server.requests.clear()
    assert settled.identity.replies and sight(model) == settled and not server.requests
    server.weights = "second"
    assert sight(model).settled(model).identity != settled.identity


def test_a_cold_load_is_waited_for_and_a_lack_of_memory_is_named(on, monkeypatch):
    monkeypatch.setattr(faults, "LOAD_POLL_S", 0.001)
    monkeypatch.setattr(faults, "BACK_OFF_S", (0.001,))
    server, model = on("omlx", loaded=False)
    server.script = lambda *_: len(server.requests) < 20 and Raw(409, b"is being loaded")
    assert sight(model).settled(model).identity.replies
    server.script = lambda *_: Raw(507)
    assert "too little memory" in sight(model).settled(model).absent.reason


def test_a_model_that_never_repeats_itself_keeps_one_identity(on):
    _, model = on("omlx", weights=itertools.count().__next__)
    first = sight(model).identity
    assert first.replies == [] and sight(model).identity == first
    assert identity.unchanged(model, first) is True


def test_one_odd_round_of_replies_is_no_swap(on):
    server, model = on()
    first = sight(model).identity
    server.weights = itertools.chain(["odd"] * 5, itertools.repeat("first")).__next__
    assert identity.unchanged(model, first) is True


@pytest.mark.parametrize("status", [404, 503])
def test_a_fault_is_no_swap(on, monkeypatch, status):
    monkeypatch.setattr(faults, "BACK_OFF_S", ())
    server, model = on()
    first = sight(model).identity
    server.script = lambda *_: Raw(status)
    assert isinstance(identity.unchanged(model, first), identity.Absent)
    assert (seen := sight(model)).absent and seen.identity == first


def test_a_deployment_ignores_the_servers_version_and_spares_a_slow_model(on, monkeypatch):
    server, model = on("vllm")
    older = msgspec.structs.replace(sight(model).identity, server_version="0.6")
    assert identity.unchanged(model, older) is False
    monkeypatch.setattr(identity, "QUESTIONS_SHARE", 1e-9)
    server.requests.clear()
    assert all(identity.same_weights(model, older) is True for _ in range(3))
    assert len(server.requests) == len(replies.QUESTIONS)


def test_the_first_replies_inherit_what_the_first_release_kept(on):
    server, model = on()
    name = files.digest("generic", server.url, "alpha")[:16]
    old = {"server": "generic", "id": "alpha", "sees_swaps": False, "settings": {}}
    files.write_json(files.state_dir() / "identity" / f"{name}.json", old)
    server.stop()
    assert (seen := sight(model)).absent and seen.identity.id == "alpha" and seen.inherits
    server.start()
    inherits = []
    for server.weights in ("first", "second", "first"):
        inherits.append(sight(model).inherits)
    assert inherits == [True, False, True]


@pytest.mark.parametrize("damage", [b"", b'{"seen": [{"ser', b"[]", b'{"seen": [{"id": "\xff"}]}'])
def test_a_damaged_memory_stops_nothing(on, damage):
    _, model = on(noise=0)
    first = sight(model)
    (path,) = (files.state_dir() / "identity").iterdir()
    path.write_bytes(damage)
    assert sight(model) == first


def test_one_listing_serves_every_model_of_a_server(on):
    server, model = on("ollama", models=[f"m{n}" for n in range(30)])
    seen = sight_all(Model(name, model.server, name) for name in server.models)
    assert [each.identity.id for each in seen.values()] == server.models and server.listings == 1


def test_omlx_settings_that_change_answers_change_the_identity(on, tmp_path):
    _, model = on("omlx")

    def settings(**own):
        (tmp_path / "omlx.json").write_text(json.dumps({"models": {"alpha": own}}))
        return identity.identify(model).settings

    assert settings(is_pinned=True, specprefill_enabled=False, specprefill_keep_pct=0.2) == {}
    changed = [
        settings(specprefill_enabled=True, specprefill_keep_pct=0.2),
        settings(specprefill_enabled=True, specprefill_keep_pct=0.3),
        settings(guided_grammar_enabled=True, guided_grammar="root ::= 'private'"),
        settings(thinking_budget_enabled=True, thinking_budget_tokens=10),
        settings(chat_template_kwargs={"private": 1}),
    ]
    assert len({each["others"] for each in changed}) == 5 and "private" not in str(changed)


def test_a_run_measures_swapped_weights_afresh_and_finds_the_earlier_answers_again(starter, serve):
    server = serve("generic")
    starter.add_colours()
    starter.add_model("alpha", server)
    rows = starter.infer()
    server.error_rate = {"alpha": 1}
    assert not any(row["prediction"] == row["gold"] for row in starter.infer())
    server.error_rate = {}
    assert starter.infer() == rows and len(server.measured) == 12 + 2 * 12
