"""The tables of a report, shared by Markdown and HTML."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from bakeoff.records import Key, Manifest, Setup, Warmup
from bakeoff.report.blocks import (
    UNKNOWN,
    Section,
    Table,
    duration,
    fixed,
    percent,
    points,
    span,
    table,
)
from bakeoff.report.names import Names
from bakeoff.scoring.summary import CellScore, Summary
from bakeoff.speed.score import band, caveats

Column = tuple[str, Callable[[Any], Any]]


def _keyed(items: Sequence[Key], names: Names, *columns: Column) -> Table:
    key: list[Column] = [
        ("Candidate", names.series),
        ("Words", lambda k: f"{k.background_words:,}"),
    ]
    return table(items, [*key, *columns])


def overview(summary: Summary, names: Names) -> Table:
    accuracy = {(names.series(c), c.background_words, c.task): c.accuracy for c in summary.cells}

    def of_task(task: str) -> Column:
        return task, lambda o: percent(accuracy.get((names.series(o), o.background_words, task)))

    tasks = list(dict.fromkeys(cell.task for cell in summary.cells))
    return _keyed(
        summary.overall,
        names,
        *map(of_task, tasks),
        ("Mean", lambda o: percent(o.macro_accuracy) if len(o.tasks) == len(tasks) > 1 else None),
        ("No answer", lambda o: o.total - o.valid),
        ("Median", lambda o: duration(o.p50_ms)),
        ("p95", lambda o: duration(o.p95_ms)),
    )


def accuracy(summary: Summary, names: Names) -> Section:
    note = "Words are the irrelevant words around the evidence. No answer counts as wrong."
    effects = _keyed(
        summary.background_effects,
        names,
        ("Against", lambda e: f"{e.from_words:,}"),
        ("Change, points", lambda e: f"{points(e.difference)} ({span(e.interval, points)})"),
        ("p", lambda e: fixed(e.p_value) if e.p_value >= 0.001 else "< 0.001"),
        ("Valid pairs", lambda e: e.valid_pairs),
        ("Changed", lambda e: e.prediction_changed),
        ("Right to wrong", lambda e: e.correct_to_wrong),
        ("Wrong to right", lambda e: e.wrong_to_correct),
    )
    paired = (
        " The second table pairs each row with itself at the shortest length. Its p is exact; its "
        "95% interval errs on the wide side."
    )
    tables = [overview(summary, names), *[effects] * bool(effects.rows)]
    return Section("Accuracy by input length", [note + paired * bool(effects.rows)], tables)


def timing(summary: Summary, names: Names) -> Section:
    figures = _keyed(
        summary.overall,
        names,
        ("Median", lambda o: duration(o.p50_ms)),
        ("p95", lambda o: duration(o.p95_ms)),
        ("Mean", lambda o: duration(o.mean_ms)),
        ("Decisions/s", lambda o: fixed(o.decisions_per_second, 2)),
        ("Tokens in", lambda o: fixed(o.input_tokens, 0)),
        ("Tokens out", lambda o: fixed(o.output_tokens, 1)),
        ("Cached", lambda o: percent(o.cached_fraction)),
        ("Peak memory, MiB", lambda o: fixed(o.peak_memory_mb, 0)),
        ("J/decision", lambda o: fixed(o.joules_per_decision, 2)),
        ("J/correct", lambda o: fixed(o.joules_per_correct, 2)),
        ("Other load, cores", lambda o: fixed(o.other_load, 2)),
    )
    note = "A time covers the whole decision, with its retries. Failed decisions are included."
    if set(names.varied) & {"machine", "cache_policy", "concurrency"}:
        note += " Times from different machines, policies or concurrency are separate experiments."
    if any(key.other_load is None for key in summary.overall):
        note += " Where other load is not given, it could not be measured."
    return Section("Time and cost", [note], [figures])


def failures(summary: Summary, names: Names) -> Section:
    def of_cause(cause: str) -> Column:
        return f"No answer: {cause.replace('_', ' ')}", lambda o: o.no_answer.get(cause, 0)

    causes = sorted({cause for key in summary.overall for cause in key.no_answer})
    figures = _keyed(
        summary.overall,
        names,
        ("Right", lambda o: o.correct),
        ("Wrong answer", lambda o: o.wrong),
        *map(of_cause, causes),
        ("Retried", lambda o: percent(o.retry_rate)),
        ("Server faults ridden out", lambda o: o.server_faults),
        ("Probability on labels", lambda o: percent(o.label_mass)),
    )
    return Section(
        "Failures by cause", [] if causes else ["Every decision got an answer."], [figures]
    )


def task(name: str, cells: Sequence[CellScore], names: Names) -> Section:
    first = max(cells, key=lambda cell: cell.total)
    baselines = [
        f"chance {percent(first.chance_accuracy)}",
        f"the commonest label {percent(first.commonest_accuracy)}",
    ]
    if first.present_accuracy is not None:
        baselines.append(f"the present system {percent(first.present_accuracy)}")
    if first.middle_mae is not None:
        baselines.append(f"always the middle level has MAE {first.middle_mae:.2f}")
    raw = _keyed(
        cells,
        names,
        ("Rows", lambda c: c.total),
        ("Accuracy", lambda c: percent(c.accuracy)),
        ("Wilson 95%", lambda c: span(c.wilson)),
        ("Answered", lambda c: percent(c.coverage)),
        ("Of those, right", lambda c: percent(c.valid_accuracy)),
        ("Macro F1", lambda c: fixed(c.macro_f1)),
        ("MAE", lambda c: fixed(c.mae)),
        ("Brier", lambda c: fixed(c.brier)),
    )

    def before_and_after(field: str, show: Callable[[Any], str]) -> Callable[[CellScore], str]:
        return lambda c: " → ".join(show(getattr(x, field)) for x in (c, c.calibrated) if x)

    honesty = _keyed(
        cells,
        names,
        ("Accuracy", before_and_after("accuracy", percent)),
        ("NLL", before_and_after("nll", fixed)),
        ("ECE", before_and_after("ece", fixed)),
        ("ECE if perfectly calibrated", lambda c: fixed(c.ece_if_calibrated)),
        (f"Automated at {first.automation.target * 100:g}% accuracy", _automation),
    )
    notes = [
        f"Baselines: {'; '.join(baselines)}.",
        "An arrow leads to the figure after calibration, fitted on other rows. Fitted figures are "
        "outside the verdict's guarantee.",
    ]
    return Section(f"Task {name}", notes, [raw, honesty])


def classes(cell: CellScore) -> Table:
    return table(
        range(len(cell.labels)),
        [
            ("Label", lambda i: cell.labels[i]),
            ("Rows", lambda i: sum(cell.confusion[i])),
            ("Precision", lambda i: percent(cell.precision[i])),
            ("Recall", lambda i: percent(cell.recall[i])),
        ],
    )


def per_class(cells: Sequence[CellScore], names: Names) -> Table:
    def of_label(index: int, label: str) -> Column:
        return label, lambda c: f"{percent(c.precision[index])} / {percent(c.recall[index])}"

    return _keyed(cells, names, *(of_label(*each) for each in enumerate(cells[0].labels)))


def speed(documents: Sequence[dict[str, Any]]) -> Section:
    def figure(name: str, show: Callable[[float], str]) -> Callable[[dict[str, Any]], str]:
        return lambda d: show(d["results_summary"][name]) if d["results_summary"] else UNKNOWN

    figures = table(
        documents,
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
    return Section("Speed test", ["LocalScore's nine scenarios, measured over HTTP."], [figures])


def provenance(summary: Summary, manifest: Manifest, warmups: Sequence[Warmup]) -> Section:
    def days(setup: Setup) -> str | None:
        own = [o for o in summary.overall if (o.model, o.machine) == (setup.model, setup.machine)]
        found = sorted({day for key in own for day in key.measured or ()})
        return " to ".join(dict.fromkeys([found[0], found[-1]])) if found else None

    def window(setup: Setup) -> str:
        sizes = (part.context_window for part in (setup.checks, setup.identity) if part)
        return fixed(next(filter(None, sizes), None), 0)

    def told(field: str, length: int = 80) -> Callable[[Setup], str | None]:
        return lambda setup: (getattr(setup.identity, field, None) or "")[:length] or None

    first_warmups = {warmup.model: warmup.answer.elapsed_ms for warmup in reversed(warmups)}
    measured = [s for s in manifest.setups if s.identity and s.checks and not s.checks.impossible]
    latest: Iterable[Any] = {(setup.model, setup.machine): setup for setup in measured}.values()
    models = table(
        latest,
        [
            ("Model", lambda s: s.model),
            ("Id", told("id")),
            ("Server", told("server")),
            ("Version", told("server_version")),
            ("Quantisation", lambda s: s.identity.quantization or s.checks.quantization),
            ("Weights", told("weights", 12)),
            ("Window", window),
            ("First warm-up", lambda s: duration(first_warmups.get(s.model))),
            ("Energy from", lambda s: ", ".join(s.checks.power_sources)),
            ("Measured", days),
        ],
        text_columns=3,
    )
    facts = {
        "Created": manifest.created,
        "Git commit": manifest.git_commit,
        **{f"Machine {name}": _pairs(facts) for name, facts in manifest.machines.items()},
        **{f"Data of {name}": _pairs(task.source) for name, task in manifest.tasks.items()},
        "Background": _pairs(manifest.background),
        "Settings": _pairs(manifest.config),
        "Versions": _pairs(manifest.versions),
    }
    about = Table(["What", "Value"], [[key, value] for key, value in facts.items() if value], 2)
    return Section("Provenance", [], [each for each in (models, about) if each.rows])


def _automation(cell: CellScore) -> str:
    found = cell.automation
    if found.status == "too_few_rows":
        return f"too few rows (needs {found.rows_needed})"
    if found.threshold is None:
        return "no threshold certified"
    return f"{percent(found.share)} of rows, at confidence ≥ {found.threshold:.4f}"


def _pairs(values: dict[str, Any]) -> str:
    def show(value: Any) -> str:
        if isinstance(value, dict):
            return f"({_pairs(value)})"
        return ", ".join(map(str, value)) if isinstance(value, list) else str(value)

    return "; ".join(
        f"{key} {show(value)}" for key, value in values.items() if value not in (None, [])
    )
