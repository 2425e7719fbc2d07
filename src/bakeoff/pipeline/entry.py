"""The edge between Hydra and the library."""

import functools
import os
import sys
from collections.abc import Callable
from typing import Any

import yaml
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from bakeoff import catalog, command
from bakeoff.config import Model, Params, RequestSettings
from bakeoff.errors import ConfigError, unknown
from bakeoff.pipeline import plan
from bakeoff.pipeline.plan import SINGULAR, OneOff, Plan

KEYS = (*SINGULAR, *OneOff.__struct_fields__, "preset", *Params.__struct_fields__)


def plan_of(config: DictConfig) -> Plan:
    # Unresolved, so that `${x}` in a model's file stays text.
    values: Any = OmegaConf.to_container(config, resolve=False)
    hydra = values.pop("hydra", None)
    choices = hydra["runtime"]["choices"] if hydra else HydraConfig.get().runtime.choices
    model_values = values.pop("model", None)
    if model_values and not choices["model"]:
        raise ConfigError("A setting under `model.` needs `model=NAME` too.")
    named = {group: choices[group] for group in ("model", "background") if choices[group]}
    return plan.make(values | named, model_values)


def planned(stage: Callable[[Plan], None]) -> Callable[[DictConfig], None]:
    """Gives a stage its checked plan. It exits by itself, as Hydra would add to its errors."""

    @functools.wraps(stage)
    def task(config: DictConfig) -> None:
        command.run(lambda: stage(plan_of(config)))

    return task


def launch(main: Callable[[], None], *, sweeps: bool = False) -> None:
    """Run a Hydra entry point, so that a user's mistake ends in one sentence."""

    def guarded() -> None:
        if not sweeps and {"-m", "--multirun"} & set(sys.argv):
            raise ConfigError("Only stages.infer can be swept.")
        sys.argv[1:] = map(_for_hydra, sys.argv[1:])
        os.environ["HYDRA_FULL_ERROR"] = "1"  # or Hydra prints the traceback itself
        try:
            main()
        except MissingConfigException as error:
            group, _, name = str(error.missing_cfg_file).rpartition("/")
            choices = error.options or catalog.names(group)
            raise unknown(group, name, choices) if choices else _one_line(error) from None
        except (HydraException, OmegaConfBaseException, yaml.YAMLError, UnicodeError) as error:
            raise _one_line(error) from None

    command.run(guarded)


def _for_hydra(argument: str) -> str:
    key, equals, value = argument.partition("=")
    name, _, inner = key.lstrip("+~").partition(".")
    if not equals or key.startswith("-") or name.startswith("hydra"):
        return argument
    if name not in KEYS:
        raise unknown("key", key, KEYS)
    if name == "request" and inner not in ("", *RequestSettings.__struct_fields__):
        raise unknown("key under request:", inner, RequestSettings.__struct_fields__)
    if name == "model" and inner:
        allowed = [
            field for field in ("url", "key_env", *Model.__struct_fields__) if field != "name"
        ]
        if inner.partition(".")[0] not in allowed:
            raise unknown("key under model:", inner, allowed)
        return f"++model.{inner}={value}"  # a model's file need not have the key already
    return f"preset@_global_={value}" if name == "preset" else argument


def _one_line(error: Exception) -> ConfigError:
    return ConfigError(" ".join(str(error).split()))
