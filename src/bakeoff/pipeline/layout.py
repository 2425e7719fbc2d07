"""The files that dvc.yaml names."""

import os
import secrets
from pathlib import Path

import msgspec

from bakeoff import catalog, files
from bakeoff.config import Params, parse
from bakeoff.errors import ConfigError
from bakeoff.records import now

WORK = Path("work")
PROBE = WORK / "probe"
FETCHED = WORK / "fetched.json"
SAMPLE = WORK / "sample.json"
SPEED = WORK / "speed"
RESULTS = Path("results")


class Invocation(msgspec.Struct, frozen=True):
    nonce: str = msgspec.field(default_factory=secrets.token_hex)
    started: str = msgspec.field(default_factory=now)


def answers(model: str, readout: str, policy: str) -> Path:
    return WORK / "answers" / model / f"{readout}.{policy}.json"


def probed(kind: str, name: str) -> Path:
    return PROBE / kind / f"{name}.json"


def invocation() -> Path:
    """Outside DVC's outputs, since it is new every time and must rerun nothing."""
    return files.state_dir() / "invocation.json"


def under_dvc() -> bool:
    return "DVC_STAGE" in os.environ


def check_unchanged(kind: str, name: str, fingerprint: object) -> None:
    """DVC would lock the values that probe saw against an output made from others."""
    if under_dvc() and probed(kind, name).read_bytes() != files.pretty(fingerprint):
        raise ConfigError(
            f"The {kind} '{name}' changed after the pipeline started; run `dvc repro` again, "
            "which keeps every answer that still applies."
        )


def check_params() -> None:
    current = parse(Params, catalog.read_yaml(catalog.PARAMS), str(catalog.PARAMS))
    check_unchanged("file", str(catalog.PARAMS), files.digest(current))
