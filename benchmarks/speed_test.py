"""How far the speed test can be trusted.

python -m benchmarks.speed_test [scripted] [quick] [llama_bench]

`llama_bench` needs llama-server and llama-bench of one build on PATH.
"""

import json
import socket
import statistics
import subprocess
import sys
import time

import httpx

from bakeoff import catalog
from bakeoff.config import Model, Server
from bakeoff.measure.power import Meter
from bakeoff.servers import weights
from bakeoff.servers.serving import serve
from bakeoff.speed.runner import Runner
from benchmarks.common import run, show
from tests.fake_server import FakeServer

MODEL = "smollm2_135m"
REPEATS = 3


def timings(kind, url, name, scenarios):
    with serve(Model("m", Server(kind, url), name)) as served:
        runner = Runner(served, Meter({}))
        runner.run(64, 16)
        return [runner.run(*lengths) for lengths in scenarios]


def scripted():
    for kind, chunk, told in (("llamacpp", 1, True), ("llamacpp", 4, False), ("ollama", 1, False)):
        server = FakeServer(kind, rates=(100, 50), chunk=chunk, timings=told)
        worst = 0
        for found in timings(kind, server.url, "alpha", [(16, 128), (64, 64), (1024, 16)]):
            ttft_ms = found.n_prompt * 10 + (chunk - 1) * 20
            ratios = (found.prompt_tps / 100, found.gen_tps / 50, found.ttft_ms / ttft_ms)
            worst = max(worst, *(abs(ratio - 1) for ratio in ratios))
        server.stop()
        work = f"Known rates, {chunk} tokens a chunk, {found.source}'s clock"
        show(work, f"worst error {worst:.1%}", "3%", worst <= 0.03)


def quick():
    found = {"": [], "--quick": []}
    for _ in range(REPEATS):
        for flag, own in found.items():
            seconds, _, output = run(f"bakeoff speed {MODEL} -o json {flag}")
            own.append((seconds, json.loads(output)["results_summary"]["performance_score"]))
    (full_s, full), (quick_s, estimate) = (
        map(statistics.median, zip(*own, strict=True)) for own in found.values()
    )
    show("Full test", f"score {full:.1f} in {full_s:.0f} s")
    error, share = estimate / full - 1, quick_s / full_s
    figure = f"score {estimate:.1f} ({error:+.1%}) in {quick_s:.0f} s ({share:.0%})"
    show("`--quick`", figure, "5%, 25%", abs(error) <= 0.05 and share <= 0.25)


def llama_bench():
    for flash_attention in (0, 1):
        against_llama_bench(flash_attention)


def against_llama_bench(flash_attention):
    gguf = weights.verified(catalog.model(MODEL))
    flags = f"-b 2048 -ub 512 -t 2 -fa {flash_attention}"
    output = run("llama-bench -m", gguf, flags, f"-p 512 -n 128 -r {REPEATS} -o json")[2]
    theirs = [statistics.median(test["samples_ts"]) for test in json.loads(output)]
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = ["llama-server", "-m", gguf, *f"{flags} -np 1 -a m --port {port}".split()]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            url = f"http://127.0.0.1:{port}"
            with httpx.Client(transport=httpx.HTTPTransport(retries=8)) as http:
                while http.get(f"{url}/health").status_code != 200:
                    time.sleep(0.2)
            found = timings("llamacpp", url, "m", [(512, 2), (1, 128)] * REPEATS)
        finally:
            server.kill()
    prompt = statistics.median(timing.prompt_tps for timing in found[::2])
    generation = statistics.median(timing.gen_tps for timing in found[1::2])
    for name, ours, bench in zip(("pp512", "tg128"), (prompt, generation), theirs, strict=True):
        figure = f"{ours:.1f} against {bench:.1f} tokens/s ({ours / bench - 1:+.1%})"
        show(
            f"llama-server against llama-bench, {name}, -fa {flash_attention}",
            figure,
            "10%",
            abs(ours / bench - 1) <= 0.1,
        )


if __name__ == "__main__":
    for part in (scripted, quick, llama_bench):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
