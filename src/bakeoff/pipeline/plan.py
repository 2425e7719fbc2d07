"""Everything that a run is to do, checked before any work starts."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bakeoff import catalog
from bakeoff.config import Background, Count, Model, Params, Settings, Task, parse
from bakeoff.data import examples, sampling
from bakeoff.records import Sample

# A command line may narrow these lists to one value.
SINGULAR = {"model": "models", "readout": "readouts", "cache_policy": "cache_policies"}


class OneOff(Settings, frozen=True):
    """Settings of one direct run, which have no place in params.yaml."""

    limit: Count | None = None
    retime: bool = False


@dataclass(frozen=True)
class Plan:
    params: Params
    models: dict[str, Model]  # those of the speed test too
    tasks: list[Task]
    background: Background
    one_off: OneOff
    only_model: str | None  # as named by `model=`

    @property
    def sources(self) -> list[Task | Background]:
        return (
            [*self.tasks, self.background] if any(self.params.background_words) else [*self.tasks]
        )

    def draw(self) -> Sample:
        return sampling.draw(self.params, self.tasks, self.background)


def make(values: Mapping[str, Any], model_values: Mapping[str, Any] | None = None) -> Plan:
    """`model_values` stand in for the file of the model that `values` names."""
    settings = dict(values)
    one_off = {key: settings.pop(key) for key in OneOff.__struct_fields__ if key in settings}
    for one, many in SINGULAR.items():
        if (chosen := settings.pop(one, None)) is not None:
            settings[many] = chosen
    params = parse(Params, settings, "the settings")
    tasks = [catalog.task(name) for name in params.tasks]
    for task in tasks:
        sampling.check_balance(task, params.samples_per_task)
        examples.spellings(task)
        examples.input_columns(task)
    models = {
        name: catalog.model(name, model_values if name == values.get("model") else None)
        for name in (*params.models, *params.speed_models)
    }
    background = catalog.background(params.background)
    once = parse(OneOff, one_off, "the settings")
    return Plan(params, models, tasks, background, once, values.get("model"))


def from_file() -> Plan:
    return make(catalog.read_yaml(catalog.PARAMS))
