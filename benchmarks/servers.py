"""SmolLM2-135M on 200 AG News rows, on each real server that is installed, beside llama.cpp.

Ollama is started only where there is nothing but loopback, so fetch the weights first:

    unshare --map-root-user --net sh -c 'ip link set lo up && python -m benchmarks.servers'

MLX for Linux brings a slow BLAS. Name a fast one in MLX_BLAS, such as the path of libopenblas.so.
"""

import argparse
import json
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import gguf
import httpx
import numpy as np

from bakeoff import catalog
from bakeoff.data import hub
from bakeoff.servers import weights
from bakeoff.store import folder, runs
from benchmarks.common import ENVIRONMENT, project, run, show

MODEL = "smollm2_135m"
MARGIN = 0.05


@contextmanager
def serving(command, url, env=None):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(
        list(map(str, command)), env=ENVIRONMENT | (env or {}), **quiet
    ) as server:
        try:
            while server.poll() is None:
                with suppress(httpx.TransportError):
                    if httpx.get(f"{url}/v1/models", trust_env=False).is_success:
                        break
                time.sleep(0.2)
            yield
        finally:
            server.terminate()


@contextmanager
def llamacpp(port, url):
    path = weights.verified(catalog.model(MODEL))
    with serving(["llama-server", "-m", path, "--port", port, "-c", 2048, "--alias", "smol"], url):
        yield "smol"


@contextmanager
def ollama(port, url):
    env = {"HOME": str(Path.cwd()), "OLLAMA_HOST": url, "OLLAMA_NO_CLOUD": "1"}
    with serving(["ollama", "serve"], url, env):
        Path("Modelfile").write_text(f"FROM {weights.verified(catalog.model(MODEL))}\n")
        run("ollama create smol", env=env)
        yield "smol"


@contextmanager
def mlx_lm(port, url):
    model = mlx_folder(Path("smol").absolute())
    Path("hub").mkdir()
    env = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(model.parent)}
    if blas := ENVIRONMENT.get("MLX_BLAS"):
        env |= {"LD_PRELOAD": blas, "OMP_NUM_THREADS": "1"}
    with serving(["mlx_lm.server", "--model", model, "--port", port], url, env):
        yield model


def mlx_folder(target):
    """The same weights as float32, since MLX leaves only that to its BLAS."""
    target.mkdir()
    for pin in catalog.model(MODEL).checkpoint.pins():
        shutil.copy(hub.fetch(pin, "model"), target / pin.path)
    header, parts, end = {}, [], 0
    for name, stored in gguf.utility.SafetensorsLocal(target / "model.safetensors").tensors.items():
        parts.append((stored.mmap_bytes().view("<u2").astype(np.uint32) << 16).tobytes())
        span = [end, end := end + len(parts[-1])]
        header[name] = {"dtype": "F32", "shape": list(stored.shape), "data_offsets": span}
    described = json.dumps(header).encode()
    with (target / "model.safetensors").open("wb") as file:
        file.writelines([len(described).to_bytes(8, "little"), described, *parts])
    return target


SERVERS = {"llama-server": llamacpp, "ollama": ollama, "mlx_lm.server": mlx_lm}


def measured(model, rows):
    settings = f"tasks=[ag_news] samples_per_task={rows} background_words=[0] learn=false"
    run(Path(sys.executable), f"-m stages.infer model={model} race=false {settings}")
    results = folder.read(runs.kept()[-1])
    assert len(results.rows) == rows and results.rows[0].readout == "logprobs"
    assert not results.manifest.setups[0].checks.caution
    return results.rows


def accuracy(rows):
    return sum(row.correct for row in rows) / len(rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", default=list(SERVERS))
    parser.add_argument("--rows", type=int, default=200)
    arguments = parser.parse_args()
    with project():
        ours = measured(MODEL, arguments.rows)
        steps = sum(len(row.attempts) - 1 for row in ours)
        show("The embedded llama.cpp", f"{accuracy(ours):.1%} right, {steps} further steps")
        for program in arguments.programs:
            if not shutil.which(program):
                show(program, "not installed")
            elif program == "ollama" and [name for _, name in socket.if_nameindex()] != ["lo"]:
                show(program, "not started, since there is more than loopback")
            else:
                compare(program, ours)


def compare(program, ours):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    with SERVERS[program](port, url) as name:
        run(f"bakeoff add-model served --force --url {url} --id", Path(name))
        theirs = measured("served", len(ours))
    given = {row.example_id: row.prediction for row in ours}
    same = sum(given[row.example_id] == row.prediction for row in theirs)
    figure = f"{accuracy(theirs):.1%} right; the same answer on {same} of {len(ours)} rows"
    show(program, figure, "within 5 points", abs(accuracy(theirs) - accuracy(ours)) <= MARGIN)


if __name__ == "__main__":
    main()
