"""A real llama-server that holds several models, and real weights swapped under one name."""

import shutil
from pathlib import Path

import httpx
import pytest

from bakeoff import catalog
from bakeoff.data import hub
from bakeoff.measure.sighting import sight
from bakeoff.servers import identity, weights
from bakeoff.servers.convert import convert

pytestmark = pytest.mark.external


@pytest.fixture
def router(starter, launch, port):
    """Starts a router over models/, and adds its model `one`."""
    Path("models").mkdir()
    for name in ("one", "two"):
        shutil.copy(weights.verified(catalog.model("smollm2_135m")), f"models/{name}.gguf")
    url = f"http://127.0.0.1:{port}"

    def start(folder):
        flags = ["--models-dir", folder, "--models-max", 1, "--port", port, "-c", 1024, "-t", 1]
        launch("llama-server", *flags, ready=f"{url}/health")
        starter.cli("add-model", "one", "--url", url, "--id", "one")
        return catalog.model("one")

    return start


def loaded(model):
    listed = httpx.get(f"{model.server.url}/v1/models", trust_env=False).json()["data"]
    return [entry["id"] for entry in listed if entry["status"]["value"] != "unloaded"]


def load_the_other(model):
    body = {"model": "two", "prompt": "a", "max_tokens": 1}
    httpx.post(f"{model.server.url}/v1/completions", json=body, timeout=60, trust_env=False)
    assert loaded(model) == ["two"]


def test_loading_changes_no_identity_and_a_rerun_loads_nothing(starter, router):
    model = router(Path("models").resolve())
    before = sight(model).identity
    assert before.sees_swaps and not loaded(model)
    starter.add_colours(3)
    starter.set(models=["one"], learn=False, race=False, request={"warmups": 0})
    rows = starter.infer()
    assert len(rows) == 3 and sight(model).identity == before
    assert starter.read("manifest.json")["setups"][0]["checks"]["context_window"] == 1024
    load_the_other(model)
    assert starter.infer() == rows and loaded(model) == ["two"]


def test_another_quantisation_is_known_by_its_replies(router):
    model = router("models")  # a relative path tells nothing of the file
    first = sight(model).settled(model).identity
    assert first.replies and not first.sees_swaps and identity.unchanged(model, first) is True
    load_the_other(model)
    pins = catalog.model("smollm2_135m").checkpoint.pins()
    convert({p.path: hub.fetch(p, "model") for p in pins}, "one", "Q4_0", Path("models/one.gguf"))
    assert identity.same_weights(model, first) is False
