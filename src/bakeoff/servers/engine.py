"""The embedded engine: llama.cpp's own server, in a child process that cannot outlive us."""

import functools
import json
import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import msgspec
import psutil

from bakeoff.config import EngineSettings, Model
from bakeoff.console import say
from bakeoff.errors import SetupError
from bakeoff.records import Identity
from bakeoff.servers import weights
from bakeoff.servers.client import Client

# From 64 tokens on, the CPU's attention takes another path that rounds differently. An answer would
# then depend on how much of its prompt was cached, and so on the request before it.
REPEATABLE_MICRO_BATCH = 60
_CACHE_BYTES_A_TOKEN = 200_000  # SmolLM2-1.7B's, which is more than most models need
# OpenMP's threads spin for milliseconds at each barrier. Where another program has taken a core,
# they spin away the time that the thread they are waiting for needs.
_YIELDING = {"GOMP_SPINCOUNT": "1000"}
_OTHER_BUILDS = (
    "install a CUDA, ROCm or Vulkan build of xllamacpp as https://github.com/xorbitsai/xllamacpp "
    "describes"
)
_MAKERS = {
    "nvidia": ("cuda", "nvidia"),
    "amd": ("rocm", "amd", "radeon"),
    "apple": ("mtl", "metal", "apple"),
}
_open: dict[int, Model] = {}


@dataclass(frozen=True)
class Gpu:
    index: int
    name: str
    maker: str
    memory_gb: float


@functools.cache
def gpus() -> list[Gpu]:
    import xllamacpp

    devices = [d for d in xllamacpp.get_device_info() if d["type"].name.endswith("GPU")]
    found = []
    for index, device in enumerate(devices):
        text = f"{device['name']} {device['description']}".lower()
        maker = next((m for m, marks in _MAKERS.items() if any(x in text for x in marks)), "other")
        memory_gb = round(device["memory_total"] / 2**30, 1)
        found.append(Gpu(index, device["description"], maker, memory_gb))
    return found


def chosen_gpu(settings: EngineSettings) -> Gpu | None:
    if settings.gpu == "disabled":
        return None
    usable = gpus()
    for gpu in usable:
        if settings.gpu in ("auto", gpu.maker) and settings.gpu_index in (None, gpu.index):
            return gpu
    if settings.gpu == "auto" and settings.gpu_index is None:
        return None
    seen = ", ".join(f"{gpu.index}: {gpu.name}" for gpu in usable) or "no GPU"
    raise SetupError(
        f"The embedded engine cannot use that GPU (it sees {seen}); {_OTHER_BUILDS}, "
        "or use the CPU."
    )


@functools.cache  # once a command
def _mention_unused_card() -> None:
    with suppress(Exception):  # no such package, driver or card
        import pynvml

        pynvml.nvmlInit()
        card = pynvml.nvmlDeviceGetName(pynvml.nvmlDeviceGetHandleByIndex(0))
        say(
            f"The embedded engine is using the CPU, since it cannot use the {card}; "
            f"{_OTHER_BUILDS}, or set `engine: {{gpu: disabled}}` in the model's file."
        )


def threads(settings: EngineSettings) -> int:
    cores = psutil.cpu_count(logical=False) or 1
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else cores
    return settings.threads or min(cores, allowed)


def micro_batch(settings: EngineSettings, policy: str) -> int:
    reuses = policy == "shared-prefix" and chosen_gpu(settings) is None
    return settings.micro_batch or (REPEATABLE_MICRO_BATCH if reuses else 512)


def ended_on_lone_token(settings: EngineSettings, policy: str, tokens_read: int) -> bool:
    """Whether a prompt's last token had a pass to itself, which also rounds differently."""
    return tokens_read % settings.batch % micro_batch(settings, policy) == 1


def identity(model: Model) -> Identity:
    import xllamacpp

    gpu = chosen_gpu(model.engine)
    settled = {"threads": threads(model.engine), "gpu": gpu.name if gpu else None}
    source = model.gguf.path if isinstance(model.gguf, msgspec.Struct) else model.gguf
    return Identity(
        server="embedded",
        id=model.checkpoint.repo
        if model.checkpoint
        else str(source).replace("\\", "/").split("/")[-1],
        server_version=xllamacpp.__version__,
        weights=weights.fingerprint(model),
        sees_swaps=True,
        quantization=model.checkpoint.quantization if model.checkpoint else None,
        context_window=model.engine.context,
        settings=msgspec.structs.asdict(model.engine) | settled,
    )


def open_now() -> dict[int, Model]:
    """The models that this process has loaded, by the id of the process that serves each."""
    return dict(_open)


def fits_beside_others(model: Model) -> bool:
    """Whether `model` can be loaded while the open engines stay loaded."""
    others = list(open_now().values())
    if not (model.on_engine and others) or model in others:
        return True
    if any(chosen_gpu(each.engine) for each in (model, *others)):
        return False
    # Mapped weights count as available memory, although dropping them would slow their engine.
    mapped = sum(weights.size(each) for each in others)
    needed = weights.size(model) + model.engine.context * _CACHE_BYTES_A_TOKEN
    return needed + mapped < 0.8 * psutil.virtual_memory().available


@contextmanager
def running(
    model: Model,
    slots: int = 1,
    *,
    policy: str = "bust-prefix",
    verbose: bool = False,
    yielding: bool = True,
) -> Iterator[tuple[Client, int]]:
    """A client of the loaded model, and the id of the process that serves it.

    Unless `yielding`, its threads wait for one another as llama.cpp's own tools have them do.
    """
    gpu = chosen_gpu(model.engine)
    if gpu is None and model.engine.gpu == "auto":
        _mention_unused_card()
    key = secrets.token_urlsafe(24)
    orders = msgspec.structs.asdict(model.engine) | {
        "path": str(weights.verified(model)),
        "name": model.name,
        "key": key,
        "slots": slots,
        "threads": threads(model.engine),
        "micro_batch": micro_batch(model.engine, policy),
        "gpu_index": gpu.index if gpu else None,
        "verbose": verbose,
    }
    # In a process group of its own, so that Ctrl-C leaves it to finish the request in flight.
    group: dict[str, Any] = {"start_new_session": True}
    if sys.platform == "win32":
        group = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            [sys.executable, "-m", "bakeoff.servers.engine_child"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if verbose else log,
            env={**(_YIELDING if yielding else {}), **os.environ},
            **group,
        ) as child,
    ):
        assert child.stdin and child.stdout
        _open[child.pid] = model
        try:
            with suppress(BrokenPipeError):  # a child that died at once is reported below
                child.stdin.write(json.dumps(orders).encode() + b"\n")
                child.stdin.flush()
            if not (url := child.stdout.readline().decode().strip()):
                log.seek(0)
                tail = " ".join(log.read().decode(errors="replace").splitlines()[-6:])
                raise SetupError(f"The embedded engine could not load {model.name}: {tail}")
            with Client(url, key=key) as client:
                yield client, child.pid
        finally:
            del _open[child.pid]
            child.kill()
