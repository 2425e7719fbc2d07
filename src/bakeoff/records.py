"""What flows between stages, and what users keep. Null always means "not known"."""

import functools
import operator
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

import msgspec

from bakeoff.config import ModelKind, TaskType
from bakeoff.errors import DataError, SetupError

RESULTS_VERSION = 2


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def check_format(version: object, where: object, newest: int) -> int:
    """Each kind of file has its own versions, and every earlier one opens."""
    if type(version) is not int or not 1 <= version <= newest:
        raise DataError(
            f"{where} has format version {version}, and this bakeoff reads up to version "
            f"{newest}; upgrade bakeoff to open it."
        )
    return version


class Record(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    pass


class Shot(Record, frozen=True, kw_only=True):
    """A training row, shown to a chat model with its label."""

    state: str
    question: str
    label: int


class Question(Record, frozen=True, kw_only=True):
    type: TaskType
    text: str
    labels: list[str]
    order: list[int]  # indices into `labels`, as the model is shown them
    descriptions: dict[str, str] = {}
    costs: list[float] | None = None  # of missing each label
    shots: list[Shot] = []


class Case(Record, frozen=True, kw_only=True):
    """One thing to decide. It has no gold label."""

    question: Question
    state: str  # what a chat model reads: the marked text, in its background
    text: str  # what a head reads: the same words with no markers, and any cells that are quoted
    seed: int = 0


class TaskInfo(Record, frozen=True, kw_only=True):
    type: TaskType
    labels: list[str]
    question_hash: str | None = None
    source: dict[str, str] = {}
    rows: int | None = None
    left_out: dict[str, int] = {}  # by cause
    demo: bool = False
    question: str | None = None  # as the task's file has it, so with no row's cells
    variants: dict[str, str] = {}  # each one's question
    costs: list[float] | None = None  # of missing each label
    balanced: bool = False  # ranks go round the labels
    training_rows: int = 0  # set apart and learnt from
    judgeable_rows: int | None = None  # the most that a sample could have
    sampled_rows: int | None = None
    texts: str | None = None  # names the sampled texts, which are kept outside the results


class Attempt(Record, frozen=True, kw_only=True):
    ms: float | None = None
    status: int | None = None
    kind: Literal["first", "corrective", "step", "server_fault", "untimed"] = "first"
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    backend_seconds: float | None = None
    finish_reason: str | None = None
    reasoning_characters: int | None = None
    warning: str | None = None
    request_hash: str | None = None
    response_hash: str | None = None

    @property
    def tokens_read(self) -> int:
        """Those of the prompt that did not come from a cache, as far as the server tells."""
        return (self.input_tokens or 0) - (self.cached_tokens or 0)


class Decision(Record, frozen=True, kw_only=True):
    """What an answer and a result row share."""

    ok: bool
    error: str | None = None
    probabilities: list[float] | None = None  # in label order
    prediction: int | None = None
    raw_probabilities: list[float] | None = None  # before fitting, where they differ
    raw_prediction: int | None = None  # before fitting and costs, where those apply
    decided_by: str | None = None  # the member of a cascade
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


class Answer(Decision, frozen=True, kw_only=True):
    """What a predictor returns and the journal keeps. It knows nothing of the gold label."""

    embedding: bytes | None = None  # float32; it stands for a user's text, so no row has it
    words: dict[int, float] | None = None  # what a chat model might have begun with, by hash


class Candidate(NamedTuple):
    model: str
    readout: str
    variant: str | None = None  # None: the task's own wording

    def __str__(self) -> str:
        return f"{self.model} ({', '.join(filter(None, (self.readout, self.variant)))})"


class Key(Record, frozen=True, kw_only=True):
    """With a task, the key of a cell. Rows that differ in any of these are never pooled unseen."""

    model: str
    readout: str
    variant: str | None = None
    cache_policy: str
    background_words: int
    target_position: str
    concurrency: int
    trial: int
    seed: int | None
    machine: str

    @property
    def candidate(self) -> Candidate:
        return Candidate(self.model, self.readout, self.variant)


KEY_FIELDS = Key.__struct_fields__
_key_values = operator.attrgetter(*KEY_FIELDS)


@functools.lru_cache(maxsize=4096)
def _key(values: tuple[Any, ...]) -> Key:
    return Key(**dict(zip(KEY_FIELDS, values, strict=True)))


def key_of(record: "Row | Key") -> Key:
    """The bare key of a row, or of figures that extend one."""
    return _key(_key_values(record))


class Row(Decision, frozen=True, kw_only=True):
    """A line of results.jsonl. The file is flat, so it spells out its key."""

    model: str
    readout: str
    variant: str | None = None
    cache_policy: str
    background_words: int
    target_position: str = "middle"
    concurrency: int = 1
    trial: int = 1
    seed: int | None = None
    machine: str = "unknown"
    task: str
    example_id: str
    rank: int | None = None  # its place in the task's sample, from 0; a larger sample only appends
    gold: int
    labels: list[str]
    option_order: list[int] | None = None
    baseline: int | None = None
    state_hash: str | None = None
    text_hash: str | None = None

    @property
    def cell(self) -> tuple[Key, str]:
        return key_of(self), self.task

    @property
    def candidate(self) -> Candidate:
        return Candidate(self.model, self.readout, self.variant)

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
    # Where there is no digest: its replies to artificial questions, as they were first seen.
    replies: list[dict[str, float]] | None = None


class Checks(Record, frozen=True, kw_only=True):
    """What preflight found out."""

    readout: str
    impossible: str | None = None  # why the model cannot be read this way
    provisional: bool = False  # the server lacked something that it may be given, so ask again
    caution: str | None = None  # what it had to do without, for the report to say
    top_logprobs: int = 0
    context_window: int | None = None
    quantization: str | None = None
    counts_tokens: bool = True
    power_sources: list[str] = []
    quirks: dict[str, Any] = {}  # what requests to this model must allow for; not kept in results


def require_one_readout(model: str, checks: Iterable[Checks | None]) -> None:
    """No model is skipped silently: one that cannot be read at all stops the run."""
    reasons = [each.impossible if each else None for each in checks]
    if reasons and all(reasons):
        raise SetupError(
            f"{model} cannot be read in any of the ways asked for "
            f"({'; '.join(dict.fromkeys(map(str, reasons)))}); add `auto` to readouts."
        )


class Setup(Record, frozen=True, kw_only=True):
    """One candidate on one task, under one set of conditions. It is listed even with no rows."""

    model: str
    readout: str
    variant: str | None = None
    task: str | None = None
    kind: ModelKind = "chat"
    members: list[str] = []  # of a cascade
    seed: int | None = None
    target_position: str = "middle"
    cache_policy: str
    concurrency: int = 1
    trial: int = 1
    machine: str = "unknown"
    identity: Identity | None = None
    checks: Checks | None = None
    request: dict[str, Any] = {}
    url_hash: str | None = None
    extra_hash: str | None = None  # of the fields that the model adds to its requests
    code: str | None = None  # names the way in which its replies were read
    hash: str | None = None  # of everything here that can change an answer or its time
    training_rows: int = 0  # that it was fitted on
    training: str | None = None  # a hash of those rows with their labels
    wording: str | None = None  # a hash of its question, descriptions and examples
    frozen: str | None = None  # names what was judged, which is kept outside the results

    @property
    def candidate(self) -> Candidate:
        return Candidate(self.model, self.readout, self.variant)

    @property
    def impossible(self) -> str | None:
        return self.checks.impossible if self.checks else None


class CascadeHint(Record, frozen=True, kw_only=True):
    """A cascade that is not in the field, as stored answers on training rows show it."""

    task: str
    first: str
    then: str
    rows: int
    accuracy: float
    passed_on: float  # the share of rows
    mean_ms: float
    alone: dict[str, float]  # each model's accuracy on the same rows


class Warmup(Record, frozen=True, kw_only=True):
    model: str
    readout: str
    cache_policy: str
    answer: Answer


class Manifest(Record, frozen=True, kw_only=True):
    format_version: int = RESULTS_VERSION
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
    cascade_hints: list[CascadeHint] = []
    speed: list[dict[str, Any]] = []  # LocalScore documents


class Results(Record, frozen=True, kw_only=True):
    manifest: Manifest
    rows: list[Row] = []
    warmups: list[Warmup] = []
