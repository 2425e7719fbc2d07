"""What flows between stages, and what users keep. Null always means "not known"."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

import msgspec

from bakeoff.config import TaskType
from bakeoff.errors import DataError, SetupError
from bakeoff.files import sha256

FORMAT_VERSION = 1


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def check_format(version: object, where: object) -> None:
    if version != FORMAT_VERSION:
        raise DataError(
            f"{where} has format version {version}, and this bakeoff reads version "
            f"{FORMAT_VERSION}; upgrade bakeoff to open it."
        )


class Record(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    pass


class Question(Record, frozen=True, kw_only=True):
    type: TaskType
    text: str
    labels: list[str]
    order: list[int]  # indices into `labels`, as the model is shown them
    descriptions: dict[str, str] = {}


class Example(Record, frozen=True, kw_only=True):
    """One sampled row. It holds source text, so it never enters a results folder."""

    id: str
    task: str
    question: Question
    text: str
    seed: int
    gold: int
    baseline: int | None = None  # the present system's answer; -1 where it gave none
    states: dict[int, str] = {}  # the model's input, by background words

    @property
    def text_hash(self) -> str:
        return sha256(self.text)[:16]


class TaskInfo(Record, frozen=True, kw_only=True):
    type: TaskType
    labels: list[str]
    question_hash: str | None = None
    source: dict[str, str] = {}
    rows: int | None = None
    left_out: dict[str, int] = {}  # by cause
    demo: bool = False


class Sample(Record, frozen=True, kw_only=True):
    examples: list[Example]
    tasks: dict[str, TaskInfo]
    background: dict[str, str] = {}


class Attempt(Record, frozen=True, kw_only=True):
    ms: float | None = None
    status: int | None = None
    kind: Literal["first", "corrective", "step", "server_fault"] = "first"
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    backend_seconds: float | None = None
    finish_reason: str | None = None
    reasoning_characters: int | None = None
    warning: str | None = None
    request_hash: str | None = None
    response_hash: str | None = None


class Answer(Record, frozen=True, kw_only=True):
    """One decision, as the journal keeps it: it knows nothing of the gold label."""

    ok: bool
    error: str | None = None
    probabilities: list[float] | None = None  # in label order
    prediction: int | None = None
    label_mass: float | None = None  # the share of the model's probability that fell on labels
    unseen_labels: int | None = None
    elapsed_ms: float
    attempts: list[Attempt] = []
    wall_ms: float | None = None  # wall time, split among the decisions in flight together
    joules: float | None = None
    other_load: float | None = None  # cores kept busy by other programs
    busy: bool | None = None
    on_battery: bool | None = None
    memory_mb: float | None = None
    measured_at: str | None = None


class Candidate(NamedTuple):
    model: str
    readout: str

    def __str__(self) -> str:
        return f"{self.model} ({self.readout})"


class Cell(NamedTuple):
    """Rows that differ in any of these are never pooled unseen."""

    model: str
    readout: str
    cache_policy: str
    background_words: int
    target_position: str
    concurrency: int
    trial: int
    seed: int | None
    machine: str
    task: str


class Row(Answer, frozen=True, kw_only=True):
    """A line of results.jsonl."""

    model: str
    readout: str
    cache_policy: str
    background_words: int
    target_position: str = "middle"
    concurrency: int = 1
    trial: int = 1
    seed: int | None = None
    machine: str = "unknown"
    task: str
    example_id: str
    gold: int
    labels: list[str]
    option_order: list[int] | None = None
    baseline: int | None = None
    state_hash: str | None = None
    text_hash: str | None = None

    @property
    def cell(self) -> Cell:
        return Cell(
            self.model,
            self.readout,
            self.cache_policy,
            self.background_words,
            self.target_position,
            self.concurrency,
            self.trial,
            self.seed,
            self.machine,
            self.task,
        )

    @property
    def candidate(self) -> Candidate:
        return Candidate(self.model, self.readout)

    @property
    def correct(self) -> bool:
        return self.ok and self.prediction == self.gold

    @property
    def source(self) -> str:
        """Rows made from one text, at any length or in any task, are not independent."""
        return self.text_hash or f"{self.task}:{self.example_id}"


class Identity(Record, frozen=True, kw_only=True):
    """What answered, as far as can be told. None of it depends on the model being loaded."""

    server: str
    id: str
    server_version: str | None = None
    weights: str | None = None  # a digest, or a hash of the best that the server tells
    sees_swaps: bool = False  # whether other weights under this name would change `weights`
    quantization: str | None = None
    context_window: int | None = None
    settings: dict[str, Any] = {}


class Checks(Record, frozen=True, kw_only=True):
    """What preflight found out."""

    readout: str
    impossible: str | None = None  # why the model cannot be read this way
    top_logprobs: int = 0
    context_window: int | None = None
    quantization: str | None = None
    counts_tokens: bool = True
    power_sources: list[str] = []


def require_one_readout(model: str, checks: Iterable[Checks | None]) -> None:
    """No model is skipped silently: one that cannot be read at all stops the run."""
    reasons = [each.impossible if each else None for each in checks]
    if reasons and all(reasons):
        raise SetupError(
            f"{model} cannot be read in any of the ways asked for "
            f"({'; '.join(dict.fromkeys(map(str, reasons)))}); add `auto` to readouts."
        )


class Setup(Record, frozen=True, kw_only=True):
    """One model, read one way, under one set of conditions."""

    model: str
    readout: str
    cache_policy: str
    concurrency: int = 1
    trial: int = 1
    machine: str = "unknown"
    identity: Identity | None = None
    checks: Checks | None = None
    request: dict[str, Any] = {}
    url_hash: str | None = None
    extra_hash: str | None = None  # of the fields that the model adds to its requests
    code: str | None = None
    hash: str | None = None  # of everything here that can change an answer or its time


class Warmup(Record, frozen=True, kw_only=True):
    model: str
    readout: str
    cache_policy: str
    answer: Answer


class Manifest(Record, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    created: str | None = None
    partial: bool = False
    limit: int | None = None
    expected_results: int | None = None
    config: dict[str, Any] = {}
    tasks: dict[str, TaskInfo] = {}
    background: dict[str, str] = {}
    sample: list[dict[str, Any]] = []  # ids, gold labels and input hashes
    setups: list[Setup] = []
    machines: dict[str, dict[str, Any]] = {}
    code: dict[str, str] = {}
    git_commit: str | None = None
    versions: dict[str, str] = {}
    speed: list[dict[str, Any]] = []  # LocalScore documents


class Results(Record, frozen=True, kw_only=True):
    manifest: Manifest
    rows: list[Row] = []
    warmups: list[Warmup] = []
