"""Short names that still tell every key in a report apart."""

from typing import Any

from bakeoff.records import Key
from bakeoff.scoring.summary import Summary

_AXES = {
    "cache_policy": "{}",
    "target_position": "target at {}",
    "concurrency": "{} at a time",
    "trial": "trial {}",
    "seed": "seed {}",
    "machine": "on {}",
}


class Names:
    def __init__(self, summary: Summary) -> None:
        self.varied = [a for a in _AXES if len({getattr(key, a) for key in summary.overall}) > 1]

    def conditions(self, key: Any) -> list[str]:
        """The settings of a cell or verdict in which this report's rows differ."""
        values = {axis: getattr(key, axis) for axis in self.varied}
        if values.get("machine", "") is None:
            values["machine"] = "several machines"
        return [_AXES[axis].format(value) for axis, value in values.items()]

    def series(self, key: Key) -> str:
        return f"{key.model} ({', '.join([key.readout, *self.conditions(key)])})"
