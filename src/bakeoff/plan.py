"""Everything that a run is to do, checked before any work starts."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from bakeoff import catalog, files
from bakeoff.config import ALL_VARIANTS, Background, Count, Model, Params, Settings, Task, parse
from bakeoff.data import examples, sampling
from bakeoff.data.sample import Sample
from bakeoff.errors import ConfigError, unknown

# A command line may narrow these lists to one value.
SINGULAR = {"model": "models", "readout": "readouts", "cache_policy": "cache_policies"}


class OneOff(Settings, frozen=True):
    """Settings of one direct run, which have no place in params.yaml."""

    limit: Count | None = None
    retime: bool = False
    variant: str | None = ALL_VARIANTS  # None: only the tasks' own wordings


@dataclass(frozen=True)
class Plan:
    params: Params
    models: dict[str, Model]  # those of the speed test and the members of cascades too
    tasks: list[Task]
    background: Background
    one_off: OneOff
    only_model: str | None  # as named by `model=`
    overrides: Mapping[str, Any]  # of that model's file

    @property
    def sources(self) -> list[Task | Background]:
        if any(self.params.background_words):
            return [*self.tasks, self.background]
        return [*self.tasks]

    @property
    def asked(self) -> list[Model]:
        """The models that `infer` puts questions to."""
        names = [
            each for name in self.params.models for each in self.models[name].cascade or [name]
        ]
        return [self.models[name] for name in dict.fromkeys(names)]

    @property
    def races(self) -> bool:
        """A pilot takes its fixed rows, whatever `race` says."""
        return self.params.race and not self.one_off.limit

    @property
    def sampling(self) -> str:
        """Plans that agree on this draw the same sample."""
        p = self.params
        rows = (p.tasks, p.samples_per_task, p.seed, p.learn, p.race)
        return files.digest(rows, p.background, p.background_words, p.target_position)

    @property
    def contest(self) -> str:
        """Plans that agree on this differ only in their candidates, which can race each other."""
        others = replace(self.params, models=["any"], readouts=["auto"])
        return files.digest(others, self.overrides)

    def draw(self) -> Sample:
        return sampling.draw(self.params, self.tasks, self.background)


def make(values: Mapping[str, Any], overrides: Mapping[str, Any] | None = None) -> Plan:
    """`overrides` replace keys in the file of the model that `values` names."""
    settings = dict(values)
    given = {key: settings.pop(key) for key in OneOff.__struct_fields__ if key in settings}
    for one, many in SINGULAR.items():
        if (chosen := settings.pop(one, None)) is not None:
            settings[many] = chosen
    params = parse(Params, settings, "the settings")
    one_off = parse(OneOff, given, "the settings")
    tasks = [catalog.task(name) for name in params.tasks]
    for task in tasks:
        sampling.check_balance(task, params.samples_per_task)
        examples.spellings(task)
        examples.input_columns(task)
    variants = [name for task in tasks for name in task.variants]
    if one_off.variant not in (ALL_VARIANTS, None, *variants):
        raise unknown("variant", one_off.variant, dict.fromkeys([*variants, "null", ALL_VARIANTS]))
    models = {
        name: catalog.model(name, overrides if name == values.get("model") else None)
        for name in (*params.models, *params.speed_models)
    }
    for cascade in [model for model in models.values() if model.cascade]:
        models = {name: catalog.model(name) for name in cascade.cascade} | models
        _check_cascade(cascade, models, params)
    background = catalog.background(params.background)
    return Plan(params, models, tasks, background, one_off, values.get("model"), overrides or {})


def from_file() -> Plan:
    return make(catalog.read_yaml(catalog.PARAMS))


def _check_cascade(cascade: Model, models: Mapping[str, Model], params: Params) -> None:
    if nested := [name for name in cascade.cascade if models[name].cascade]:
        raise ConfigError(f"{cascade.name} cannot have the cascade {nested[0]} as a member.")
    if not params.learn:
        raise ConfigError(
            f"The cascade {cascade.name} needs training rows for its threshold; set learn=true."
        )
