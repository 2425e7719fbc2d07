"""The exported file: a candidate exactly as it was judged, with its figures."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from bakeoff import files
from bakeoff.candidates.base import SMOKE_TEXT
from bakeoff.candidates.cascade import Cascade
from bakeoff.candidates.members import Member
from bakeoff.candidates.predictor import Spec
from bakeoff.candidates.tfidf import Tfidf
from bakeoff.data.wording import Wording
from bakeoff.errors import DataError
from bakeoff.records import Case, Record, check_format

VERSION = 2
# What says where a model is, and not what it answers. Its weights are checked instead.
MOVABLE = {
    "server": ("url", "key_env"),
    "onnx": ("model", "tokenizer"),
    "engine": ("threads", "gpu", "gpu_index"),
}


class Winner(Record, frozen=True, kw_only=True):
    format_version: int = VERSION
    verdict: str
    accuracy: float  # cost-weighted where the task has costs
    interval: tuple[float, float] | None = None
    rows: int | None = None
    background_words: int | None = None  # around the texts on which it was judged
    measured: str | None = None  # the last day
    target_accuracy: float
    threshold: float | None
    threshold_on: Literal["probabilities", "raw_probabilities"] = "probabilities"
    automated: float | None = None  # the share of rows that cleared the threshold
    task: Wording
    model: Spec

    @property
    def members(self) -> list[Member]:
        spec = self.model
        return [spec.first, spec.then] if isinstance(spec, Cascade) else [spec]

    @property
    def holds_text(self) -> bool:
        return self.model.holds_text or bool(self.task.shots)

    def artificial_case(self) -> Case:
        return self.task.case([SMOKE_TEXT] * len(self.task.columns))

    def with_paths(self, locate: Callable[[str], Path]) -> "Winner":
        """The same, with each local file of a model named by its whole path."""

        def whole(file: Any) -> Any:
            return str(locate(file).absolute()) if isinstance(file, str) else file

        def located(member: Member) -> Member:
            paths = {key: whole(member.onnx[key]) for key in MOVABLE["onnx"] if member.onnx}
            return replace(
                member, gguf=whole(member.gguf), onnx=member.onnx and member.onnx | paths
            )

        spec = self.model
        if isinstance(spec, Cascade):
            spec = replace(spec, first=located(spec.first), then=located(spec.then))
        else:
            spec = located(spec)
        return replace(self, model=spec)


def save(path: Path, winner: Winner) -> None:
    stored = msgspec.json.decode(msgspec.json.encode(winner))
    stored["prompt_hash"] = _prompt_hash(winner)
    files.write_json(path, stored | {"checksum": _checksum(stored)})


def fingerprint(winner: Winner) -> str:
    """It stays the same when a model moves."""
    return _checksum(msgspec.to_builtins(winner))


def is_winner(path: Path) -> bool:
    try:
        return {"format_version", "prompt_hash"} <= set(files.read_json(path, dict[str, Any]))
    except DataError:
        return False


def load(path: Path) -> Winner:
    stored = files.read_json(path, dict[str, Any])
    if not {"format_version", "prompt_hash"} <= set(stored):
        raise DataError(f"{path} was not written by `bakeoff export`.")
    try:
        if check_format(stored["format_version"], path, VERSION) == 1:
            from bakeoff.migrations.winner import migrated

            winner = Winner(**fields) if (fields := migrated(stored)) else None
        else:
            winner = _unedited(stored)
    except msgspec.ValidationError as error:
        raise DataError(f"{path} cannot be read: {error}; export it again.") from None
    if winner is None:
        raise DataError(
            f"{path} would not send the requests that were measured, or give their answers: it was "
            "edited, or bakeoff's prompts have changed. Run the bake-off and export again."
        )

    def beside_it_or_here(file: str) -> Path:
        beside = path.parent / Path(file).expanduser()
        return beside if beside.is_file() else files.user_path(file)

    return winner.with_paths(beside_it_or_here)


def _unedited(stored: dict[str, Any]) -> Winner | None:
    winner = msgspec.convert(stored, Winner)
    if stored.pop("checksum", None) != _checksum(stored):
        return None
    for member in winner.members:
        _ = member.model  # what may be edited is checked here
    return winner if stored["prompt_hash"] == _prompt_hash(winner) else None


def _prompt_hash(winner: Winner) -> str:
    """The figures hold only while this release puts a text to the model as the measured one did."""
    case = winner.artificial_case()

    def put_to(member: Member) -> object:
        if isinstance(member, Tfidf):
            from bakeoff.candidates import terms

            return terms.count(case.text)[0].tolist()
        return member.asked(case)

    return files.digest(_plain([put_to(member) for member in winner.members]))


def _checksum(stored: dict[str, Any]) -> str:
    """Of the stored values, so that a field that a later release adds changes nothing."""
    fixed = _plain(stored)
    spec = fixed["model"]
    for member in [spec["first"], spec["then"]] if spec["kind"] == "cascade" else [spec]:
        member.pop("gguf", None)
        for part, keys in MOVABLE.items():
            if isinstance(member.get(part), dict):
                member[part] = {k: v for k, v in member[part].items() if k not in keys}
    return files.digest(fixed)


def _plain(value: Any) -> Any:
    """A copy with 1 for 1.0, as some tools that edit JSON write it."""
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
