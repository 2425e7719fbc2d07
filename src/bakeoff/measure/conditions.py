"""What else the machine was doing while it was timed."""

import time
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

import psutil

from bakeoff.measure import machine
from bakeoff.servers import engine
from bakeoff.servers.dialects import dialect
from bakeoff.servers.serving import Served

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


@dataclass(frozen=True)
class Conditions:
    other_load: float | None = None  # in cores
    busy: bool | None = None
    on_battery: bool | None = None
    memory_mb: float | None = None


class Monitor:
    def __init__(self, served: Served) -> None:
        model = served.model
        self._local = not machine.is_remote(model)
        self._servers = _server_processes(served) if self._local else []
        gpu = engine.chosen_gpu(model.engine) if model.embedded else None
        # Memory on a separate card is no part of the process's size.
        self._sized = model.embedded and (gpu is None or gpu.maker == "apple")
        # A server's children do its work, unless it is the program that started us.
        lineage = [psutil.Process(), *psutil.Process().parents()]
        self._parents = [server for server in self._servers if server not in lineage]
        self._busy_from = max(0.5, 0.15 * (psutil.cpu_count() or 1))
        self._latest = Conditions(on_battery=self._on_battery(), memory_mb=self._memory_mb())
        self._before = self._cpu_seconds()
        self._due = self._before[0] + WINDOW_S / 2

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
            for process in (psutil.Process(), *self._servers, *family):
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
                family = [self._servers[0], *self._servers[0].children()]
                return round(sum(process.memory_info().rss for process in family) / 2**20)
        return None


def _server_processes(served: Served) -> list[psutil.Process]:
    """The processes behind the server's port; none if they cannot be told from other programs."""
    if served.pid:
        return [psutil.Process(served.pid)]
    row = dialect(served.model.server.kind)
    if not row.chat:  # a bridge, whose model runs in a server that we know nothing of
        return []
    port = urlsplit(served.client.url).port or 80
    named = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.name() == row.process:
                named.append(process)
            if any(
                connection.status == psutil.CONN_LISTEN and connection.laddr[1:] == (port,)
                for connection in process.net_connections("tcp")
            ):
                return [] if any(word in process.name() for word in _FORWARDERS) else [process]
    return named
