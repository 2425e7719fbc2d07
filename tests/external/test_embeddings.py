"""Served embeddings on real servers, one of which refuses a long text while the other cuts it."""

import os
import subprocess
from pathlib import Path

import httpx
import numpy as np
import pytest
from test_heads import embed

from bakeoff import catalog
from bakeoff.config import Model, Server
from bakeoff.servers import weights

pytestmark = pytest.mark.external


@pytest.fixture
def gguf(starter):
    return weights.verified(catalog.model("smollm2_135m"))


def check(url, kind):
    model = Model("m", Server(kind, url), id="smol", embedding=True)
    short = ["My card was charged twice.", "My card was charged late.", "It rained.", ""]
    assert (embed(model, short) == embed(model, short[::-1])[::-1]).all()
    # About 330 tokens, which is more than either server takes at once.
    long = " ".join(str(n) for n in range(100, 182))
    one, other = embed(model, [f"{long} and a cat", f"{long} but no dog"])
    assert np.linalg.norm(one - other) > 1e-3


def test_llama_server(launch, port, gguf):
    url = f"http://127.0.0.1:{port}"
    flags = ["-m", gguf, "--port", port, "-t", 1, "-np", 1, "-c", 1024, "-b", 256, "-ub", 256]
    launch("llama-server", *flags, "--embeddings", "--pooling", "mean", ready=f"{url}/health")
    check(url, "llamacpp")


@pytest.mark.loopback_only
def test_ollama(launch, port, gguf, tmp_path):
    from gguf import GGUFReader, GGUFValueType, GGUFWriter, PoolingType

    # Ollama embeds only with a file that names its pooling.
    source, pooled = GGUFReader(gguf), GGUFWriter(tmp_path / "pooled.gguf", "llama")
    for name, field in source.fields.items():
        if not name.startswith("GGUF.") and name != "general.architecture":
            items = field.types[-1] if field.types[0] == GGUFValueType.ARRAY else None
            pooled.add_key_value(name, field.contents(), field.types[0], items)
    pooled.add_pooling_type(PoolingType.MEAN)
    for tensor in source.tensors:
        pooled.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
    pooled.write_header_to_file()
    pooled.write_kv_data_to_file()
    pooled.write_tensors_to_file()
    pooled.close()

    url = f"http://127.0.0.1:{port}"
    env = {"HOME": str(tmp_path), "OLLAMA_HOST": url, "OLLAMA_NO_CLOUD": "1"}
    launch("ollama", "serve", env=env, ready=url)
    settings = "PARAMETER num_ctx 256\nPARAMETER num_thread 1\n"
    Path("Modelfile").write_text(f"FROM {tmp_path / 'pooled.gguf'}\n{settings}")
    subprocess.run(
        ["ollama", "create", "smol"], env=os.environ | env, capture_output=True, check=True
    )
    request = {"model": "smol", "input": "7;3!" * 100}
    reply = httpx.post(f"{url}/v1/embeddings", json=request, timeout=60, trust_env=False)
    assert reply.json()["usage"]["prompt_tokens"] <= 256  # it does cut, and does not say so
    check(url, "ollama")
