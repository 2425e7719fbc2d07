"""Facts about this machine. Its host name enters only a hash."""

import functools
import os
import platform
import re
import subprocess
import sys
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psutil

from bakeoff import files
from bakeoff.config import Model, check_name
from bakeoff.servers.client import is_local, origin


@functools.cache
def facts() -> dict[str, Any]:
    return {
        "cpu": _cpu_name(),
        "architecture": platform.machine(),
        "cores": psutil.cpu_count(),
        "memory_gb": round(psutil.virtual_memory().total / 2**30),
        "system": platform.system(),
        "release": platform.release(),
    }


def is_remote(model: Model) -> bool:
    return not model.embedded and not is_local(str(model.server.url))


def name(model: Model) -> str:
    """The machine that does the model's work."""
    if is_remote(model):
        return f"remote-{files.digest(urlsplit(origin(str(model.server.url))).hostname)[:8]}"
    if own := os.environ.get("BAKEOFF_MACHINE"):
        check_name("machine", own)
        return own
    # A Mac's host name changes with the network; its local name does not.
    host = _output("scutil", "--get", "LocalHostName") if sys.platform == "darwin" else None
    hardware = [facts()[key] for key in ("cpu", "architecture", "cores", "memory_gb", "system")]
    return f"machine-{files.digest(host or platform.node(), hardware)[:8]}"


def _cpu_name() -> str:
    found = None
    if sys.platform == "darwin":
        found = _output("sysctl", "-n", "machdep.cpu.brand_string")
    elif (info := Path("/proc/cpuinfo")).is_file():
        found = next(iter(re.findall(r"model name\s*: (.+)", info.read_text())), None)
    return found or platform.processor() or platform.machine()


@functools.cache
def _output(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()
