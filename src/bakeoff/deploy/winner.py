"""The exported file."""

from pathlib import Path
from typing import Any

from bakeoff import files
from bakeoff.candidates.chat.asking import SMOKE_STATE, Method
from bakeoff.config import Model, RequestSettings, Task
from bakeoff.data import examples
from bakeoff.errors import DataError
from bakeoff.probabilities import Calibration
from bakeoff.records import Checks, Identity, Record, check_format

VERSION = 1


class Winner(Record, frozen=True, kw_only=True):
    format_version: int = VERSION
    verdict: str
    accuracy: float
    task: Task
    model: Model
    identity: Identity
    checks: Checks  # names the readout
    request: RequestSettings
    cache_policy: str
    seed: int
    longest_tokens: int  # the longest input that was seen to arrive uncut
    calibration: Calibration | None
    threshold: float | None
    target_accuracy: float
    prompt_hash: str = ""

    def rendered_prompt_hash(self) -> str:
        """The figures hold only while this release words the request as the measured one did."""
        inputs = [""] * len(examples.input_columns(self.task))
        question = examples.build(self.task, inputs, "", self.seed, 0).question
        method = Method(self.model, self.checks, self.request, None)
        return files.digest(method.request(next(method.steps(question, SMOKE_STATE)), 0))


def load(path: Path) -> Winner:
    if "format_version" not in (raw := files.read_json(path, dict[str, Any])):
        raise DataError(f"{path} was not written by `bakeoff export`.")
    check_format(raw["format_version"], path, VERSION)
    winner = files.read_json(path, Winner)
    if winner.prompt_hash != winner.rendered_prompt_hash():
        raise DataError(
            f"{path} would not send the requests that were measured: it was edited, or bakeoff's "
            "prompts have changed. Run the bake-off and export again."
        )
    return winner
