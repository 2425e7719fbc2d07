"""What else the machine was doing while it was timed."""

import functools
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

import psutil

from bakeoff.config import Model
from bakeoff.measure import machine
from bakeoff.servers import engine
from bakeoff.servers.client import origin
from bakeoff.servers.dialects import dialect

WINDOW_S = 0.5
# These only pass requests on, so the real server's work would look like someone else's.
_FORWARDERS = (
    "docker",
    "ssh",
    "socat",
    "vpnkit",
    "rootless",
    "podman",
    "wslrelay",
    "nginx",
    "caddy",
)
_found: dict[tuple[int, str | None], list[psutil.Process]] = {}


@dataclass(frozen=True)
class Conditions:
    other_load: float | None = None  # in cores
    busy: bool | None = None
    on_battery: bool | None = None
    memory_mb: float | None = None


class Monitor:
    """Other load is unknown until a whole window has passed, since less is mostly noise."""

    def __init__(self, model: Model, pid: int | None = None) -> None:
        """`pid` is the embedded engine's, if that runs the model. By default it is looked up."""
        self._local = not machine.is_remote(model)
        self._servers = _workers(model, pid) if self._local else []
        gpu = engine.chosen_gpu(model.engine) if model.on_engine else None
        # Memory on a separate card is no part of the process's size.
        self._sized = model.on_engine and (gpu is None or gpu.maker == "apple")
        # A server's children do its work, unless it is the program that started us.
        self._parents = [server for server in self._servers if server not in _lineage()]
        self._busy_from = max(0.5, 0.15 * (psutil.cpu_count() or 1))
        self._latest = Conditions(on_battery=self._on_battery(), memory_mb=self._memory_mb())
        self._before = self._cpu_seconds()
        self._due = self._before[0] + WINDOW_S

    def read(self) -> Conditions:
        """The latest window's figures. Cheap enough to call after every decision."""
        if time.monotonic() >= self._due:
            (then, total_then, ours_then), self._before = self._before, self._cpu_seconds()
            now, total, ours = self._before
            self._due = now + WINDOW_S
            load = None
            # When one of our processes has ended, its last work cannot be told from others'.
            if self._servers and ours_then.keys() <= ours.keys():
                other = (total - total_then) - (sum(ours.values()) - sum(ours_then.values()))
                load = round(max(0, other / (now - then)), 2)
            busy = None if load is None else load >= self._busy_from
            self._latest = Conditions(load, busy, self._on_battery(), self._memory_mb())
        return self._latest

    def _cpu_seconds(self) -> tuple[float, float, dict[int, float]]:
        ours = {}
        try:
            family = [child for each in self._parents for child in each.children(recursive=True)]
            engines = map(psutil.Process, engine.open_now())
            for process in (psutil.Process(), *engines, *self._servers, *family):
                used = process.cpu_times()
                ours[process.pid] = used.user + used.system
        except psutil.NoSuchProcess:
            self._servers = [server for server in self._servers if server.is_running()]
            self._parents = [server for server in self._parents if server.is_running()]
            ours = {}
        except psutil.AccessDenied:
            self._servers = []
        total = psutil.cpu_times()
        return time.monotonic(), total.user + total.system + getattr(total, "nice", 0), ours

    def _on_battery(self) -> bool | None:
        with suppress(OSError):
            battery = psutil.sensors_battery() if self._local else None
            if battery and battery.power_plugged is not None:
                return not battery.power_plugged
        return None

    def _memory_mb(self) -> float | None:
        with suppress(psutil.Error):
            if self._sized and self._servers:
                family = [self._servers[0]]
                if sys.platform == "win32":  # where a virtual environment's python is a launcher
                    family += self._servers[0].children()
                return round(sum(process.memory_info().rss for process in family) / 2**20)
        return None


@functools.cache
def _lineage() -> list[psutil.Process]:
    return [psutil.Process(), *psutil.Process().parents()]


def _workers(model: Model, pid: int | None) -> list[psutil.Process]:
    """The processes that do the model's work; none if they cannot be told from other programs."""
    if model.on_engine:
        pid = pid or next((n for n, each in engine.open_now().items() if each == model), None)
        with suppress(psutil.NoSuchProcess):
            return [psutil.Process(pid)] if pid else []
        return []
    if model.embedded:
        return [psutil.Process()]
    row = dialect(model.server.kind)
    if not row.chat:  # a bridge, whose model runs in a server that we know nothing of
        return []
    where = (urlsplit(origin(str(model.server.url))).port or 80, row.process)
    # Finding them reads every process's sockets, which is too slow for each turn of a race.
    if where not in _found or not all(process.is_running() for process in _found[where]):
        _found[where] = _listening(*where)
    return _found[where]


def _listening(port: int, name: str | None) -> list[psutil.Process]:
    named = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.name() == name:
                named.append(process)
            if any(
                connection.status == psutil.CONN_LISTEN and connection.laddr[1:] == (port,)
                for connection in process.net_connections("tcp")
            ):
                return [] if any(word in process.name() for word in _FORWARDERS) else [process]
    return named
