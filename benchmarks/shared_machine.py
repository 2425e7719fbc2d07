"""The embedded engine's rate on two cores: idle, and beside one busy process. Linux only."""

import os
import random
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import msgspec

from bakeoff import catalog
from bakeoff.servers import engine
from benchmarks.common import show

ROUNDS = 5
SECONDS = 1.5
TOKENS = 100  # about one decision on a short text


def rate(client):
    """Decisions a second."""
    start, done = time.perf_counter(), 0
    while time.perf_counter() < start + SECONDS:
        prompt = random.choices(range(1000, 20_000), k=TOKENS)
        client.send("/v1/completions", msgspec.json.encode({"prompt": prompt, "max_tokens": 1}), 60)
        done += 1
    return done / (time.perf_counter() - start)


@contextmanager
def busy_process():
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def main():
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    model = catalog.model("smollm2_135m")
    rates = {(yielding, busy): [] for yielding in (True, False) for busy in (True, False)}
    with ExitStack() as stack:
        clients = {
            yielding: stack.enter_context(engine.running(model, yielding=yielding))[0]
            for yielding in (True, False)
        }
        for _ in range(ROUNDS):
            for yielding, client in clients.items():
                rates[yielding, False].append(rate(client))
                with busy_process():
                    rates[yielding, True].append(rate(client))
    shared, idle, spinning_shared, spinning = map(statistics.median, rates.values())
    show("Idle, decisions a second", f"{idle:.1f} (llama.cpp's own setting: {spinning:.1f})")
    show("Beside a busy process", f"{shared:.1f} (llama.cpp's own setting: {spinning_shared:.1f})")
    show("Share of the idle rate", f"{shared / idle:.0%}", "at least 40%", shared >= 0.4 * idle)
    show("Cost when idle", f"{1 - idle / spinning:.0%}", "under 10%", idle > 0.9 * spinning)


if __name__ == "__main__":
    main()
