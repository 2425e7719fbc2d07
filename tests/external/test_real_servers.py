import json
import os
import subprocess
from pathlib import Path

import pytest

from bakeoff import catalog
from bakeoff.data import hub
from bakeoff.errors import SetupError
from bakeoff.servers import weights

pytestmark = pytest.mark.external


def small_bake_off(project, url, name, kind, readouts=("auto", "json")):
    project.cli("add-model", "real", "--url", url, "--id", name)
    assert catalog.model("real").server.kind == kind
    request = {"max_output_tokens": 30, "corrective_retries": 0, "warmups": 0}
    project.set(tasks=["support_team"], samples_per_task=3, background_words=[0], request=request)
    project.set(models=["real"], learn=False, race=False)
    rows = project.infer(readouts=list(readouts))
    assert len(rows) == 3 * len(readouts)
    assert all(row["attempts"][0]["input_tokens"] > 50 for row in rows)
    assert any(row["ok"] for row in rows if row["readout"] == "logprobs")
    setup = project.read("manifest.json")["setups"][0]
    assert setup["checks"]["caution"] is None, "every one of these can prefill"
    return setup


@pytest.fixture
def gguf(starter):
    return weights.verified(catalog.model("smollm2_135m"))


def test_llama_server(starter, launch, port, gguf, monkeypatch):
    url = f"http://127.0.0.1:{port}"
    flags = ["-m", gguf, "--port", port, "-c", 1024, "-np", 1, "--api-key", "sk-test"]
    launch("llama-server", *flags, "--alias", "smol", ready=f"{url}/health")
    monkeypatch.setenv("BAKEOFF_API_KEY", "sk-test")
    found = small_bake_off(starter, url, "smol", "llamacpp")["identity"]
    assert found["context_window"] == 1024 and found["sees_swaps"] and found["server_version"]
    with pytest.raises(SetupError, match="larger -c"):
        starter.infer(background_words=[2048])


@pytest.mark.loopback_only
def test_ollama(starter, launch, port, gguf, tmp_path):
    url = f"http://127.0.0.1:{port}"
    env = {"HOME": str(tmp_path), "OLLAMA_HOST": url, "OLLAMA_NO_CLOUD": "1"}
    launch("ollama", "serve", env=env | {"OLLAMA_CONTEXT_LENGTH": "1024"}, ready=url)
    Path("Modelfile").write_text(f"FROM {gguf}\n")
    subprocess.run(
        ["ollama", "create", "smol"], env=os.environ | env, capture_output=True, check=True
    )
    setup = small_bake_off(starter, url, "smol", "ollama")
    assert len(setup["identity"]["weights"]) == 64 and setup["checks"]["context_window"] == 1024

    kept = starter.latest()
    # A raw prompt can forbid the cut, which the chat route cannot.
    for readout, how in (("logprobs", "refused"), ("json", "silently cut")):
        with pytest.raises(SetupError, match=rf"{how}.*OLLAMA_CONTEXT_LENGTH"):
            starter.infer(readouts=[readout], background_words=[2048], samples_per_task=1)
    assert starter.latest() == kept


def test_mlx_lm(starter, launch, port, tmp_path):
    (folder := tmp_path / "smol").mkdir()
    for pin in catalog.model("smollm2_135m").checkpoint.pins():
        (folder / pin.path).symlink_to(hub.fetch(pin, "model"))
    (tmp_path / "hub").mkdir()
    url, env = f"http://127.0.0.1:{port}", {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path)}
    launch("mlx_lm.server", "--model", folder, "--port", port, env=env, ready=f"{url}/v1/models")
    setup = small_bake_off(starter, url, str(folder), "mlx_lm", readouts=["auto"])
    assert setup["checks"]["top_logprobs"] == 11 and str(tmp_path) not in json.dumps(setup)
