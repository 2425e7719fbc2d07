"""The shape of summary.json."""

from typing import Literal

from bakeoff.records import RESULTS_VERSION, Candidate, Key, Record

Interval = tuple[float, float]
DISTURBED_SHARE = 0.1  # of the decisions, timed under other load or on battery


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
    macro_weighted_accuracy: float | None = None  # where any of the tasks has costs


class Raw(Record, frozen=True, kw_only=True):
    """The same rows before fitting and costs."""

    accuracy: float
    weighted_accuracy: float | None  # where the task has costs
    nll: float
    ece: float


class CurvePoint(Record, frozen=True, kw_only=True):
    """The rows whose prediction has at least this probability, as seen: nothing is certified."""

    threshold: float
    share: float  # of all rows
    accuracy: float
    rows: int
    weighted_accuracy: float | None = None  # where the task has costs

    @property
    def judged_accuracy(self) -> float:
        return self.accuracy if self.weighted_accuracy is None else self.weighted_accuracy


class YesThreshold(Record, frozen=True, kw_only=True):
    """Saying yes from this probability of yes upwards, as seen on the valid answers."""

    threshold: float
    flagged: float  # the share of rows
    recall: float | None
    precision: float | None
    false_alarms: float | None  # the share of the true noes
    accuracy: float  # cost-weighted where the task has costs


class Automation(Record, frozen=True, kw_only=True):
    """Where the task has costs, `target` and `accuracy` are cost-weighted."""

    target: float
    status: Literal["certified", "not_certified", "too_few_rows"]
    rows_needed: int  # the fewest that could certify anything
    threshold: float | None = None  # on the final probability of the prediction
    share: float | None = None
    accuracy: float | None = None  # as seen from the threshold upwards
    rows: int = 0  # that the certificate rests on
    curve: list[CurvePoint] = []  # by rising share

    @property
    def share_seen(self) -> float:
        """The largest that reached the target on these rows, which may be luck."""
        return max((p.share for p in self.curve if p.judged_accuracy >= self.target), default=0)


class CellScore(Figures, frozen=True, kw_only=True):
    task: str
    type: str
    labels: list[str]
    accuracy: float  # a missing answer counts as wrong
    wilson: Interval  # for comparison with LocalJev; `interval` is the one to show
    chance_accuracy: float
    commonest_accuracy: float
    middle_mae: float | None
    present_accuracy: float | None  # of the system that is in use now
    confusion: list[list[int]]  # gold by prediction; empty above 100 labels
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
    same_label: tuple[str, float] | None = None  # given for nearly every row, and how often
    same_position: tuple[int, float] | None = None  # counted from 1
    costs: list[float] | None = None  # of missing each label
    weighted_accuracy: float | None = None  # where the task has costs
    interval: Interval = (0.0, 1.0)  # of `judged_accuracy`, by the verdict's test
    support: list[int] = []  # rows with each gold label
    confused: list[tuple[str, str, int]] = []  # gold, prediction and rows; the 20 commonest
    raw: Raw | None = None  # where fitting or costs changed any answer
    auc: float | None = None  # of a yes/no task
    thresholds: list[YesThreshold] = []  # of a yes/no task
    passed_on: float | None = None  # the share of rows that a cascade's second member decided

    @property
    def judged_accuracy(self) -> float:
        return self.accuracy if self.weighted_accuracy is None else self.weighted_accuracy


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
    rows: int = 0  # pairs behind `difference`, which is cost-weighted where a task has costs


class Standing(Record, frozen=True, kw_only=True):
    """A candidate on its own rows, which under a race are not everyone's."""

    model: str
    readout: str
    variant: str | None = None
    accuracy: float  # cost-weighted where `Verdict.weighted`, like every gap and interval
    interval: Interval
    p50_ms: float | None  # None across machines
    p95_ms: float | None
    gap: float  # to the most accurate candidate, on the rows that the two share
    gap_interval: Interval | None  # None for that candidate itself
    state: Literal["proven", "in contention", "ruled out", "too slow", "present"]
    pareto: bool | None
    disturbed: bool  # timed under other load, or on battery
    time_tied: bool = False  # with the verdict's candidate
    time_void: bool = False  # undisturbed, it might have been faster than the verdict's candidate
    mean_ms: float | None = None  # what "fastest" goes by
    rows: int = 0  # examples, summed over the tasks; each was asked at every length
    gap_rows: int = 0  # the examples behind `gap`
    plain_accuracy: float | None = None  # without costs, where `Verdict.weighted`
    raw_accuracy: float | None = None  # before fitting, where that changed any answer
    passed_on: float | None = None  # the share that a cascade's second member decided
    good_enough: Literal["yes", "no", "unknown"] = "unknown"  # `interval` against target_accuracy
    # Why a race stopped asking it. None: it has every row, or is still in the race.
    # "slower" is slower than the proven winner; "hopeless" cannot be proven on the rows that exist.
    left: Literal["proven", "ruled out", "too slow", "slower", "hopeless", None] = None
    # Who ruled it out, or what it is hopeless against: a candidate, "baseline" or "min_accuracy".
    beaten_by: str | None = None

    @property
    def candidate(self) -> Candidate:
        return Candidate(self.model, self.readout, self.variant)


class Saving(Record, frozen=True, kw_only=True):
    """A race beside asking everyone the whole sample. Loading and learning are in neither."""

    decisions: int
    full_decisions: int
    spent_ms: float
    full_ms: float  # estimated from each candidate's mean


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
    rows: int = 0  # distinct source texts that the chosen, or else the most accurate, answered
    rows_per_task: int = 0
    rows_per_task_needed: int | None = None  # never more than `rows_available`
    rows_available: int | None = None  # that could be judged, in the smallest table
    rows_lacking: int | None = None  # how many more than `rows_available` it would take
    weighted: bool = False  # accuracies count each row at the cost of missing its label
    commonest_accuracy: float | None = None  # of the best constant answer, on the same rows
    commonest_labels: dict[str, str] = {}  # that answer, by task
    present_accuracy: float | None = None
    present_gap: float | None = None  # the chosen candidate's lead, on the rows that it answered
    present_gap_interval: Interval | None = None
    present: Standing | None = None  # the system in use now; it is nobody's rival
    standings: list[Standing] = []  # the most accurate first
    waiting: list[str] = []  # candidates with no usable row yet; they are rivals all the same
    unpaired: list[str] = []  # candidates that lack some of the tasks
    saving: Saving | None = None  # under a race
    tasks: list[str] = []  # that it covers
    background_words: list[int] = []  # the lengths that it averages over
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

    @property
    def good_enough(self) -> Literal["yes", "no", "unknown"]:
        """A separate statement from `status`, which only compares the field."""
        return self.chosen.good_enough if self.chosen else "unknown"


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
