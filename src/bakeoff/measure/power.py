"""Energy used so far, from whichever counters this machine lets us read."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Self, TypeVar

from bakeoff.config import Model
from bakeoff.measure import machine
from bakeoff.servers import engine

T = TypeVar("T")
SYS = Path("/sys/class")
Counter = Callable[[], float]  # joules since some fixed moment


class Meter:
    """Idle power is not subtracted. `sources` says which parts of the machine are covered."""

    def __init__(self, counters: dict[str, Counter]) -> None:
        self.sources = list(counters)
        self._counters = list(counters.values())
        self._reading = threading.Lock()
        self._closed = threading.Event()

    def __enter__(self) -> Self:
        if self._counters:
            threading.Thread(target=self._keep_reading, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()

    def joules(self) -> float | None:
        with self._reading:
            try:
                return sum(read() for read in self._counters) if self._counters else None
            except Exception:  # a counter that has gone away must not end a measurement
                self._counters = []
                return None

    def _keep_reading(self) -> None:
        """Power must be sampled to become energy, and a counter must be seen before it wraps."""
        while not self._closed.wait(0.1):
            self.joules()


def meter(model: Model) -> Meter:
    """A meter for the parts that work on `model`, or an empty one if they cannot be read."""
    if machine.is_remote(model):
        return Meter({})
    sources: dict[str, Callable[[], Counter]] = {"apple": _apple, "rapl": _rapl}
    gpu = engine.chosen_gpu(model.engine) if model.on_engine else None
    if gpu or not model.embedded:  # an idle GPU's draw would pass for the cost of work on the CPU
        sources |= {"nvidia": _nvidia, "amd": _amd}
    counters = {}
    for name, source in sources.items():
        with suppress(Exception):  # no such hardware, driver or permission
            counter = source()
            counter()
            counters[name] = counter
    return Meter(counters if gpu is None or gpu.maker in counters else {})


def _apple() -> Counter:
    from zeus_apple_silicon import AppleEnergyMonitor

    monitor = AppleEnergyMonitor()

    def read() -> float:
        used = monitor.get_cumulative_energy()
        return float(used.cpu_total_mj + used.gpu_mj + (used.ane_mj or 0)) / 1000

    return read


def _nvidia() -> Counter:
    import pynvml

    pynvml.nvmlInit()
    cards = _some(
        [pynvml.nvmlDeviceGetHandleByIndex(i) for i in range(pynvml.nvmlDeviceGetCount())]
    )
    return lambda: float(sum(map(pynvml.nvmlDeviceGetTotalEnergyConsumption, cards))) / 1000


def _amd() -> Counter:
    cards = [d for d in (SYS / "hwmon").iterdir() if (d / "name").read_text().strip() == "amdgpu"]
    gauges = _some([min([*d.glob("power1_average"), *d.glob("power1_input")]) for d in cards])
    total, then = 0.0, time.monotonic()

    def read() -> float:
        nonlocal total, then
        now = time.monotonic()
        total += sum(int(gauge.read_text()) for gauge in gauges) / 1e6 * (now - then)
        then = now
        return total

    return read


def _rapl() -> Counter:
    zones = (SYS / "powercap").glob("intel-rapl:*")
    packages = _some([zone for zone in zones if (zone / "name").read_text().startswith("package")])
    ranges = {zone: int((zone / "max_energy_range_uj").read_text()) for zone in packages}
    last: dict[Path, int] = {}
    total = 0

    def read() -> float:
        nonlocal total
        for zone, wrap in ranges.items():
            now = int((zone / "energy_uj").read_text())
            total += (now - last.get(zone, now)) % wrap
            last[zone] = now
        return total / 1e6

    return read


def _some(devices: list[T]) -> list[T]:
    if not devices:
        raise LookupError
    return devices
