"""What a task asked, and what its leading candidate does with it."""

from collections.abc import Iterator

from bakeoff.report import charts
from bakeoff.report.blocks import (
    Block,
    Section,
    Table,
    counted,
    cutoff,
    fixed,
    goal,
    listed,
    percent,
    span,
    table,
)
from bakeoff.report.run import Run
from bakeoff.report.verdicts import automated
from bakeoff.scoring.summary import CellScore

SHOWN_LABELS = 12  # past this, only the weakest are listed
SHOWN_CONFUSIONS = 8
SHOWN_SHARES = 10


def section(run: Run, name: str) -> Section:
    blocks: list[Block] = [list(_facts(run, name))]
    for verdict in run.verdicts:
        if verdict.task == name and (cell := run.featured(verdict)) and cell.valid:
            who = run.name(cell)
            if len(run.lengths) > 1:
                who += f" at {cell.background_words:,} words"
            blocks += [_automation(run, cell, who), _mistakes(cell, who), _thresholds(cell, who)]
    if len(run.lengths) > 1:
        blocks.append(_by_length(run, name))
    return Section(f"Task {name}", blocks)


def question(run: Run, name: str | None) -> str | None:
    asked = run.task(name).question if name else None
    return f"“{asked}”" if asked else None


def _facts(run: Run, name: str) -> Iterator[str]:
    task, setups = run.task(name), run.setups(name)
    fullest = max((c for c in run.summary.cells if c.task == name), key=lambda cell: cell.total)
    if task.question:
        yield f"The question: “{task.question}”"
    for variant, asked in task.variants.items():
        yield f"Variant {variant} asks " + ("the same." if asked == task.question else f"“{asked}”")
    if task.training_rows:
        yield (
            f"{counted(task.training_rows, 'row')} were set apart to learn from, and none of them "
            f"is judged. This run judged {fullest.total:,} of the {fixed(task.judgeable_rows, 0)} "
            "that are kept for that."
        )
    elif task.judgeable_rows:
        yield f"It judged {fullest.total:,} of {task.judgeable_rows:,} rows, and learnt from none."
    if fitted := {f"{s.candidate} on {s.training_rows:,}": None for s in setups if s.training_rows}:
        yield f"Fitted on training rows: {listed(fitted)}."
    guesses = f"{len(fullest.labels):,} labels, so chance is {percent(fullest.chance_accuracy)}."
    if fullest.middle_mae is not None:
        guesses += f" Always giving the middle level is off by {fullest.middle_mae:.2f} (MAE)."
    yield f"There are {guesses}"
    if fullest.costs:
        yield (
            "Accuracy is weighted: each row counts at the cost of missing its label, and each "
            "answer is the label that would cost most to miss."
        )
    for cell in run.summary.cells:
        setup = run.setup(cell.candidate, name) if cell.passed_on is not None else None
        if setup and setup.members and (cell.task, cell.background_words) == (name, run.lengths[0]):
            first, then = setup.members
            yield (
                f"{run.name(cell)} asks {first}, and passed on {percent(cell.passed_on)} of "
                f"{counted(cell.total, 'row')} to {then}. Both must be loaded."
            )


def _automation(run: Run, cell: CellScore, who: str) -> Section:
    found, target = cell.automation, goal(cell.automation.target)
    if found.threshold is not None:
        finding = (
            f"Where the probability of its answer is at least {cutoff(found.threshold)}, which is "
            f"{automated(cell)}, it is right at least {target} of the time. That is certified on "
            f"{found.rows:,} rows, with 95% confidence."
        )
        if cell.costs:
            finding += " Each row counts at the cost of missing its label."
    elif found.status == "too_few_rows":
        finding = (
            f"Only {found.rows:,} of its rows count towards a certificate, and one at {target} "
            f"takes at least {found.rows_needed:,}."
        )
    else:
        finding = f"No share could be certified at {target} on {counted(found.rows, 'row')}."
    shown = found.curve
    if len(shown) > SHOWN_SHARES:
        shown = [*shown[1:-1:2], shown[-1]]  # every second, and always the one of all rows
    curve = table(
        shown,
        [
            ("Share automated", lambda p: percent(p.share)),
            ("Rows", lambda p: f"{p.rows:,}"),
            ("Accuracy seen", lambda p: percent(p.accuracy)),
            ("Weighted", lambda p: percent(p.weighted_accuracy)),
            ("Probability from", lambda p: cutoff(p.threshold)),
        ],
        text_columns=0,
    )
    chart = charts.automation(run, cell) if found.curve else None
    return Section(f"What {who} can automate", [finding, chart, curve])


def _mistakes(cell: CellScore, who: str) -> Section:
    support = dict(zip(cell.labels, cell.support, strict=True))
    confused = table(
        cell.confused[:SHOWN_CONFUSIONS],
        [
            ("True label", lambda pair: pair[0]),
            ("Taken for", lambda pair: pair[1]),
            ("Rows", lambda pair: f"{pair[2]:,} of {support[pair[0]]:,}"),
        ],
        text_columns=2,
    )
    note = (
        "Recall is the share of a label's rows found; precision is how often it was given rightly."
    )
    shown = list(range(len(cell.labels)))
    every = None
    if len(shown) > SHOWN_LABELS:
        every = Section(f"All {len(shown):,} labels", [per_label(cell, shown)], folded=True)
        seen = [index for index in shown if cell.support[index]]
        shown = sorted(seen, key=lambda index: cell.recall[index] or 0)[:SHOWN_CONFUSIONS]
        note += " These labels have the lowest recall."
    opening = "The labels most often confused:" if confused.rows else "It confused no labels."
    return Section(
        f"Where {who} goes wrong", [opening, confused, note, per_label(cell, shown), every]
    )


def per_label(cell: CellScore, indices: list[int]) -> Table:
    return table(
        indices,
        [
            ("Label", lambda i: cell.labels[i]),
            ("Rows", lambda i: f"{cell.support[i]:,}"),
            ("Cost of a miss", lambda i: f"{round(cell.costs[i], 2):g}" if cell.costs else None),
            ("Recall", lambda i: percent(cell.recall[i])),
            ("Precision", lambda i: percent(cell.precision[i])),
        ],
    )


def _thresholds(cell: CellScore, who: str) -> Section | None:
    if not cell.thresholds:
        return None
    note = (
        f"As seen on {counted(cell.valid, 'row')}; a threshold picked from here is not certified."
    )
    if cell.auc is not None:
        note = f"Its AUC is {cell.auc:.3f}, where 0.5 is chance and 1 is perfect. {note}"
    figures = table(
        cell.thresholds,
        [
            ("Yes from", lambda t: fixed(t.threshold)),
            ("Rows flagged", lambda t: percent(t.flagged)),
            ("Recall", lambda t: percent(t.recall)),
            ("Precision", lambda t: percent(t.precision)),
            ("False alarms", lambda t: percent(t.false_alarms)),
            ("Weighted" if cell.costs else "Accuracy", lambda t: percent(t.accuracy)),
        ],
        text_columns=0,
    )
    return Section(f"When {who} should say yes", [note, figures])


def _by_length(run: Run, name: str) -> Section:
    cells = [cell for cell in run.summary.cells if cell.task == name]
    figures = run.table(
        cells,
        ("Rows", lambda c: f"{c.total:,}"),
        ("Weighted" if cells[0].costs else "Accuracy", lambda c: percent(c.judged_accuracy)),
        ("95% interval", lambda c: span(c.interval)),
    )
    return Section("Accuracy by input length", [charts.by_length(run, cells), figures])
