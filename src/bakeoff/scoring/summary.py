"""The shape of summary.json."""

from typing import Literal

from bakeoff.records import RESULTS_VERSION, Candidate, Key, Record

Interval = tuple[float, float]


class Figures(Key, frozen=True, kw_only=True):
    """What can be said of any set of rows. Failed decisions stay in the times."""

    total: int
    valid: int
    correct: int
    wrong: int
    no_answer: dict[str, int]  # by cause
    coverage: float
    p50_ms: float
    p95_ms: float
    mean_ms: float
    quantiles_ms: list[float]  # 5%, 25%, 50%, 75%, 95%
    decisions_per_second: float | None
    retried: int
    retry_rate: float
    additional_attempts: int
    server_faults: int
    input_tokens: float | None  # mean per decision, retries included
    output_tokens: float | None
    cached_fraction: float | None
    reasoning_rows: int
    warning_rows: int
    label_mass: float | None
    rows_with_unseen_labels: int
    joules_per_decision: float | None
    joules_per_correct: float | None
    other_load: float | None
    busy_share: float | None
    on_battery: bool | None
    peak_memory_mb: float | None
    measured: tuple[str, str] | None  # the first and last day


class Overall(Figures, frozen=True, kw_only=True):
    """All tasks of one key."""

    macro_accuracy: float
    tasks: list[str]


class Fitted(Record, frozen=True, kw_only=True):
    """Accuracy, NLL and ECE are cross-fitted; the parameters are fitted on all rows."""

    accuracy: float
    nll: float
    ece: float
    temperature: float
    bias: list[float]


class Automation(Record, frozen=True, kw_only=True):
    target: float
    status: Literal["certified", "not_certified", "too_few_rows"]
    rows_needed: int
    threshold: float | None = None  # on the raw probability of the prediction
    share: float | None = None


class CellScore(Figures, frozen=True, kw_only=True):
    task: str
    type: str
    labels: list[str]
    accuracy: float  # a missing answer counts as wrong
    wilson: Interval
    chance_accuracy: float
    commonest_accuracy: float
    middle_mae: float | None
    present_accuracy: float | None  # of the system that is in use now
    confusion: list[list[int]]
    precision: list[float | None]
    recall: list[float | None]
    automation: Automation
    valid_accuracy: float | None = None
    macro_f1: float | None = None
    brier: float | None = None
    nll: float | None = None
    ece: float | None = None
    ece_if_calibrated: float | None = None
    mae: float | None = None
    reliability: list[tuple[float, float, int]] = []
    calibrated: Fitted | None = None
    same_label: tuple[str, float] | None = None  # given for nearly every row, and how often
    same_position: tuple[int, float] | None = None  # counted from 1


class BackgroundEffect(Key, frozen=True, kw_only=True):
    """This length against the shortest. The counts are of pairs with two valid answers."""

    from_words: int
    valid_pairs: int
    prediction_changed: int
    correct_to_wrong: int
    wrong_to_correct: int
    difference: float
    interval: Interval
    p_value: float  # corrected for the number of such tests


class Standing(Record, frozen=True, kw_only=True):
    model: str
    readout: str
    variant: str | None = None
    accuracy: float
    interval: Interval
    p50_ms: float | None  # None across machines
    p95_ms: float | None
    gap: float  # to the most accurate candidate
    gap_interval: Interval | None
    state: Literal["proven", "in contention", "ruled out", "too slow"]
    pareto: bool | None
    disturbed: bool  # timed under other load
    time_tied: bool = False  # with the verdict's candidate

    @property
    def candidate(self) -> Candidate:
        return Candidate(self.model, self.readout, self.variant)


class Verdict(Record, frozen=True, kw_only=True):
    task: str | None
    status: Literal["proven", "undecided", "none"]
    model: str | None = None  # the best guess, when undecided
    readout: str | None = None
    variant: str | None = None
    basis: Literal["quality and time", "quality"] = "quality"
    reason: Literal[
        "baseline", "min_accuracy", "max_p95_ms", "unpaired", "incomplete", "rows", "timing", None
    ] = None
    rows: int = 0  # distinct source texts
    rows_per_task: int = 0
    rows_per_task_needed: int | None = None
    rows_available: int | None = None  # in the smallest table
    commonest_accuracy: float | None = None
    present_accuracy: float | None = None
    present_gap_interval: Interval | None = None
    standings: list[Standing] = []
    unpaired: list[str] = []  # candidates that lack some of the tasks
    cache_policy: str = ""
    target_position: str = ""
    concurrency: int = 1
    trial: int = 1
    seed: int | None = None
    machine: str | None = None  # None: across several

    @property
    def chosen(self) -> Standing | None:
        return next(
            (
                s
                for s in self.standings
                if s.candidate == Candidate(self.model or "", self.readout or "", self.variant)
            ),
            None,
        )


class Rules(Record, frozen=True, kw_only=True):
    """How to judge. The defaults serve folders that record no settings of ours."""

    margin: float = 0.05
    min_accuracy: float | None = None
    max_p95_ms: float | None = None
    target_accuracy: float = 0.95


class Summary(Record, frozen=True, kw_only=True):
    format_version: int = RESULTS_VERSION
    partial: bool
    notice: str | None  # what anyone who reads these figures must know about the data
    rules: Rules
    verdicts: list[Verdict]
    cells: list[CellScore]
    overall: list[Overall]
    background_effects: list[BackgroundEffect]
