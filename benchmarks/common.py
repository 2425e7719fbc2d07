"""What the benchmarks share. Run them from the repository's root, on a quiet machine."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, contextmanager
from pathlib import Path

BIN = Path(sys.executable).parent
ENVIRONMENT = os.environ | {
    "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
    "DVC_NO_ANALYTICS": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}


def run(*command, env=None, check=True):
    """Seconds, peak memory in MiB, and standard output of a whole command."""
    words = [
        str(word) for part in command for word in (part.split() if type(part) is str else [part])
    ]
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen(words, stdout=output, stderr=log, env=ENVIRONMENT | (env or {}))
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = status
        output.seek(0)
        log.seek(0)
        if status and check:
            sys.exit(f"{' '.join(words)} failed:\n{log.read()[-3000:]}")
        return (
            seconds,
            usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10),
            output.read(),
        )


def median_seconds(*command, times=5, **options):
    return statistics.median(run(*command, **options)[0] for _ in range(times))


@contextmanager
def project():
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        run("bakeoff init")
        yield Path(folder)


@contextmanager
def instant_server():
    script = Path(__file__).with_name("instant_server.py")
    with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.kill()


def show(work, figure, target="", met=None):
    print(
        f"| {work} | {figure} | {target} | {'' if met is None else 'met' if met else 'MISSED'} |",
        flush=True,
    )
