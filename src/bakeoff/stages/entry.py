"""The edge between Hydra and the library."""

import importlib
import os
import sys
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from bakeoff import catalog, command, plan
from bakeoff.config import Model, Params, RequestSettings
from bakeoff.errors import ConfigError, unknown
from bakeoff.plan import SINGULAR, OneOff, Plan
from bakeoff.stages import layout

KEYS = (*SINGULAR, *OneOff.__struct_fields__, "preset", *Params.__struct_fields__)
_MAY_BE_ABSENT = ("learn", "race", "variant")  # from a project's files, so Hydra must add them


def launch(script: str) -> None:
    """Run the stage that `script` is named after. Hydra's errors become one sentence."""
    path = Path(script).resolve()
    conf = str(path.parents[1] / "conf")

    def task(config: DictConfig) -> None:
        def stage() -> None:
            planned = plan_of(config)
            importlib.import_module(f"bakeoff.stages.{path.stem}").run(planned)

        command.run(stage)  # it exits by itself, as Hydra would add to its errors

    if path.stem != "infer" and {"-m", "--multirun"} & set(sys.argv):
        raise ConfigError("Only stages.infer can be swept.")
    sys.argv[1:] = map(_for_hydra, sys.argv[1:])
    os.environ["HYDRA_FULL_ERROR"] = "1"  # or Hydra prints the traceback itself
    try:
        if layout.under_dvc() and len(sys.argv) == 1:
            # `hydra.main` composes twice, the first time only to learn whether to sweep.
            with hydra.initialize_config_dir(conf, version_base="1.3"):
                config = hydra.compose("config", return_hydra_config=True)
            task(config)
        else:
            hydra.main(conf, "config", version_base="1.3")(task)()
    except MissingConfigException as error:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        choices = error.options or catalog.names(group)
        raise unknown(group, name, choices) if choices else _one_line(error) from None
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, UnicodeError) as error:
        raise _one_line(error) from None


def plan_of(config: DictConfig) -> Plan:
    """Hydra chooses the files and applies the command line; `catalog` reads the files."""
    values: Any = OmegaConf.to_container(config, resolve=False)  # so that `${x}` stays text
    about: Any = values.pop("hydra", None) or HydraConfig.get()
    choices = about["runtime"]["choices"]
    composed = values.pop("model", None) or {}
    typed = [each.partition("=")[0] for each in about["overrides"]["task"]]
    keys = {key.split(".")[1] for key in typed if key.startswith("++model.")}
    if keys and not choices["model"]:
        raise ConfigError("A setting under `model.` needs `model=NAME` too.")
    named = {group: choices[group] for group in ("model", "background") if choices[group]}
    return plan.make(values | named, {key: composed[key] for key in keys})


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
        allowed = [each for each in ("url", "key_env", *Model.__struct_fields__) if each != "name"]
        if inner.partition(".")[0] not in allowed:
            raise unknown("key under model:", inner, allowed)
        return f"++model.{inner}={value}"  # a model's file need not have the key already
    if name in _MAY_BE_ABSENT:
        return f"++{name}={value}"
    return f"preset@_global_={value}" if name == "preset" else argument


def _one_line(error: Exception) -> ConfigError:
    return ConfigError(" ".join(str(error).split()) or f"{type(error).__name__} in the settings.")
