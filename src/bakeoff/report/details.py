"""The figures behind the verdict, for every candidate."""

from collections.abc import Callable
from typing import Any

from bakeoff.report import charts
from bakeoff.report.blocks import (
    UNKNOWN,
    Block,
    Column,
    Matrix,
    Section,
    Table,
    duration,
    fixed,
    percent,
    points,
    span,
    table,
)
from bakeoff.report.run import Run
from bakeoff.report.tasks import SHOWN_LABELS, per_label
from bakeoff.report.verdicts import automated
from bakeoff.scoring.summary import CellScore, Overall
from bakeoff.speed.score import band, caveats

MAX_DIAGRAMS = 60  # past this many cells, each candidate is drawn at its shortest length only
MAX_MATRIX_LABELS = 100


def background(run: Run) -> Section | None:
    if not run.summary.background_effects:
        return None
    effects = run.table(
        run.summary.background_effects,
        ("Against", lambda e: f"{e.from_words:,}"),
        ("Rows", lambda e: f"{e.rows:,}"),
        ("Change, points", lambda e: f"{points(e.difference)} ({span(e.interval, points)})"),
        ("p", lambda e: fixed(e.p_value) if e.p_value >= 0.001 else "< 0.001"),
        ("Valid pairs", lambda e: e.valid_pairs),
        ("Changed", lambda e: e.prediction_changed),
        ("Right to wrong", lambda e: e.correct_to_wrong),
        ("Wrong to right", lambda e: e.wrong_to_correct),
    )
    note = (
        "Words are the irrelevant words around the evidence. Each row is paired with itself at "
        "the shortest length, over all of a candidate's tasks."
    )
    return Section("The effect of background words", [note, effects])


def timing(run: Run) -> Section:
    figures = run.table(
        run.summary.overall,
        ("Decisions", lambda o: f"{o.total:,}"),
        ("Mean", lambda o: duration(o.mean_ms)),
        ("Median", lambda o: duration(o.p50_ms)),
        ("p95", lambda o: duration(o.p95_ms)),
        ("Decisions/s", _rate),
        ("Tokens in", lambda o: fixed(o.input_tokens, 0)),
        ("Tokens out", lambda o: fixed(o.output_tokens, 1)),
        ("Cached", lambda o: percent(o.cached_fraction)),
        ("Peak memory, MiB", lambda o: fixed(o.peak_memory_mb, 0)),
        ("J/decision", lambda o: fixed(o.joules_per_decision, 2)),
        ("J/correct", lambda o: fixed(o.joules_per_correct, 2)),
        ("Other load, cores", lambda o: fixed(o.other_load, 2)),
    )
    note = "A time covers the whole decision, with its retries. Failed decisions are included."
    if set(run.varied) & {"machine", "cache_policy", "concurrency"}:
        note += " Times from different machines, policies or concurrency are separate experiments."
    if any(key.other_load is None for key in run.summary.overall):
        note += " Where other load is not given, it could not be measured."
    return Section("Time and cost", [note, charts.latencies(run), figures])


def _rate(key: Overall) -> str:
    rate = key.decisions_per_second
    return fixed(rate, 0 if rate and rate >= 100 else 2)


def speed(run: Run) -> Table:
    def figure(name: str, show: Callable[[float], str]) -> Callable[[dict[str, Any]], str]:
        return lambda d: show(d["results_summary"][name]) if d["results_summary"] else UNKNOWN

    return table(
        run.manifest.speed,
        [
            ("Model", lambda d: d["bakeoff"]["model"]),
            ("Machine", lambda d: d["bakeoff"]["machine"]),
            ("Kind", lambda d: ", ".join(caveats(d["bakeoff"])) or "full"),
            ("Score", figure("performance_score", lambda v: f"{int(v)} ({band(v)})")),
            ("Prompt tokens/s", figure("avg_prompt_tps", lambda v: fixed(v, 0))),
            ("Generated tokens/s", figure("avg_gen_tps", lambda v: fixed(v, 1))),
            ("First token", figure("avg_ttft_ms", duration)),
        ],
        text_columns=3,
    )


def failures(run: Run) -> Section:
    def of_cause(cause: str) -> Column:
        return f"No answer: {cause.replace('_', ' ')}", lambda o: o.no_answer.get(cause, 0)

    causes = sorted({cause for key in run.summary.overall for cause in key.no_answer})
    figures = run.table(
        run.summary.overall,
        ("Decisions", lambda o: f"{o.total:,}"),
        ("Right", lambda o: f"{o.correct:,}"),
        ("Wrong answer", lambda o: f"{o.wrong:,}"),
        *map(of_cause, causes),
        ("Retried", lambda o: percent(o.retry_rate)),
        ("Server faults ridden out", lambda o: o.server_faults),
        ("Probability on labels", lambda o: percent(o.label_mass)),
    )
    note = "No answer counts as wrong." if causes else "Every decision got an answer."
    return Section("Failures by cause", [note, figures])


def probabilities(run: Run, task: str) -> Section:
    cells = [cell for cell in run.summary.cells if cell.task == task]

    def judged_and_raw(field: str, show: Callable[[Any], str]) -> Callable[[CellScore], str]:
        def read(cell: CellScore) -> str:
            raw = f" (raw {show(getattr(cell.raw, field))})" if cell.raw else ""
            return show(getattr(cell, field)) + raw

        return read

    rows: Column = ("Rows", lambda c: f"{c.total:,}")
    answers = run.table(
        cells,
        rows,
        ("Weighted", lambda c: percent(c.weighted_accuracy)),
        ("Unweighted" if cells[0].costs else "Accuracy", judged_and_raw("accuracy", percent)),
        ("Answered", lambda c: percent(c.coverage)),
        ("Of those, right", lambda c: percent(c.valid_accuracy) if c.coverage < 1 else None),
        ("Macro F1", lambda c: fixed(c.macro_f1)),
        ("AUC", lambda c: fixed(c.auc)),
        ("MAE", lambda c: fixed(c.mae)),
        ("Can automate", _can_automate),
    )
    honesty = run.table(
        cells,
        rows,
        ("Brier", lambda c: fixed(c.brier)),
        ("NLL", judged_and_raw("nll", fixed)),
        ("ECE", judged_and_raw("ece", fixed)),
        ("ECE if perfectly calibrated", lambda c: fixed(c.ece_if_calibrated)),
    )
    note = "Each line is on that candidate's own rows. For Brier, NLL and ECE, lower is better."
    drawn = [
        _diagrams(run, cell)
        for cell in cells
        if cell.valid
        and (len(run.summary.cells) <= MAX_DIAGRAMS or cell.background_words == run.lengths[0])
    ]
    return Section(
        f"Every candidate on {task}", [note, answers, honesty, _labels(run, cells), *drawn]
    )


def _can_automate(cell: CellScore) -> str:
    if cell.automation.status == "certified":
        return automated(cell)
    return "too few rows" if cell.automation.status == "too_few_rows" else "none certified"


def _labels(run: Run, cells: list[CellScore]) -> Section | None:
    def of_label(index: int, label: str) -> Column:
        return label, lambda c: f"{percent(c.recall[index])} / {percent(c.precision[index])}"

    if len(cells[0].labels) > SHOWN_LABELS:
        return None
    columns = [of_label(*each) for each in enumerate(cells[0].labels)]
    figures = run.table(cells, ("Rows", lambda c: f"{c.total:,}"), *columns)
    return Section("Recall / precision of each label", [figures])


def _diagrams(run: Run, cell: CellScore) -> Section:
    blocks: list[Block] = [charts.reliability(run, cell)]
    if len(cell.labels) <= MAX_MATRIX_LABELS:
        blocks.append(Matrix(cell.labels, cell.confusion))
    if SHOWN_LABELS < len(cell.labels) <= MAX_MATRIX_LABELS:
        blocks.append(per_label(cell, list(range(len(cell.labels)))))
    words = f", {cell.background_words:,} words" if len(run.lengths) > 1 else ""
    return Section(f"Reliability and confusions of {run.name(cell)}{words}", blocks, folded=True)
