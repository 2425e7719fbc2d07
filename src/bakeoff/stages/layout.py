"""The files that dvc.yaml names."""

import os
from pathlib import Path

import msgspec

from bakeoff import catalog, files
from bakeoff.errors import ConfigError

STAGES = ("fetch", "sample", "infer", "speed", "score", "report")  # those that probe watches
WORK = Path("work")
PROBE = WORK / "probe"
FETCHED = WORK / "fetched.json"
SAMPLE = WORK / "sample.json"
ANSWERS = WORK / "answers.json"
SPEED = WORK / "speed"
RESULTS = Path("results")


class Invocation(msgspec.Struct, frozen=True):
    started: str
    params: str  # the hash of params.yaml then


def probed(kind: str, name: str) -> Path:
    return PROBE / kind / f"{name}.json"


def invocation() -> Path:
    """Outside DVC's outputs, since it is new every time and must rerun nothing."""
    return files.state_dir() / "invocation.json"


def under_dvc() -> bool:
    return "DVC_STAGE" in os.environ


def check_params() -> None:
    """DVC would lock the settings that it finds afterwards against an output made from others."""
    if under_dvc():
        then = files.read_json(invocation(), Invocation).params
        if then != files.file_sha256(catalog.PARAMS):
            raise changed(str(catalog.PARAMS))


def changed(what: str) -> ConfigError:
    return ConfigError(
        f"{what} changed after the pipeline started; run `dvc repro` again, which keeps every "
        "answer that still applies."
    )
