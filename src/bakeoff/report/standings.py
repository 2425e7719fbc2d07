"""The field under one verdict, and how its race went."""

from collections.abc import Callable

from bakeoff.report.blocks import (
    Block,
    Column,
    Section,
    Table,
    counted,
    duration,
    percent,
    points,
    span,
    table,
)
from bakeoff.report.run import Run
from bakeoff.scoring.summary import Standing, Verdict

UNEQUAL_ROWS = (
    "Rows differ, so compare candidates by the gap: it is on the rows that both answered."
)


def everyone(verdict: Verdict) -> list[Standing]:
    return [*verdict.standings, *filter(None, [verdict.present])]


def unequal_rows(verdict: Verdict) -> str | None:
    return UNEQUAL_ROWS if len({s.rows for s in everyone(verdict)}) > 1 else None


def full(verdict: Verdict) -> Table:
    columns: list[Column] = [
        *_opening(verdict),
        ("95% interval", lambda s: span(s.interval)),
        ("Unweighted", lambda s: percent(s.plain_accuracy)),
        ("Raw", lambda s: percent(s.raw_accuracy)),
        ("Gap to best, points", _gap(verdict, with_interval=True)),
        ("Mean time", lambda s: duration(s.mean_ms)),
        ("p95", lambda s: duration(s.p95_ms)),
        ("Pareto front", lambda s: "yes" if s.pareto else ""),
        ("Passed on", lambda s: percent(s.passed_on)),
    ]
    return table(everyone(verdict), columns, text_columns=2)


def brief(run: Run, verdict: Verdict) -> Table:
    """Narrow enough for a terminal."""

    def at_length(words: int) -> Column:
        def read(standing: Standing) -> str | None:
            cells = run.cells(verdict, standing.candidate)
            own = [percent(c.judged_accuracy) for c in cells if c.background_words == words]
            return own[0] if len(own) == 1 else None

        return f"{words:,} words", read

    middle: list[Column] = [("95% interval", lambda s: span(s.interval))]
    if len(run.lengths) > 1:
        middle = [at_length(run.lengths[0]), at_length(run.lengths[-1])]
    closing: list[Column] = [
        ("Gap to best", _gap(verdict, with_interval=False)),
        ("Time", lambda s: duration(s.mean_ms)),
    ]
    return table(everyone(verdict), [*_opening(verdict), *middle, *closing], text_columns=2)


def key_to_columns(verdict: Verdict) -> str | None:
    notes = [unequal_rows(verdict)]
    if any(s.raw_accuracy is not None for s in verdict.standings):
        figure = "weighted accuracy" if verdict.weighted else "accuracy"
        notes.append(f"Raw is the {figure} of its answers before fitting and costs changed them.")
    if verdict.weighted:
        notes.append("Weighted accuracy counts each row at the cost of missing its label.")
    return " ".join(filter(None, notes)) or None


def race(run: Run) -> Section | None:
    blocks: list[Block] = []
    for verdict in run.verdicts:
        if verdict.saving and verdict.task:
            columns: list[Column] = [
                ("Candidate", lambda s: s.candidate),
                ("Why it left", _why_it_left),
                ("After rows", lambda s: f"{s.rows:,}"),
            ]
            order = sorted(verdict.standings, key=lambda s: s.rows)
            blocks.append(Section(run.title(verdict), [saving(verdict), table(order, columns, 2)]))
    note = (
        "A candidate is asked only while that can change a verdict. The time for all rows is "
        "estimated from each candidate's mean; loading and learning are in neither time."
    )
    return Section("The race", [note, *blocks]) if blocks else None


def saving(verdict: Verdict) -> str | None:
    if not (saved := verdict.saving):
        return None
    if saved.decisions >= saved.full_decisions:
        return "The race saved nothing: every candidate was needed on every row."
    return (
        f"The race took {saved.decisions:,} of {counted(saved.full_decisions, 'decision')}, and "
        f"{duration(saved.spent_ms)} instead of about {duration(saved.full_ms)}."
    )


def _opening(verdict: Verdict) -> list[Column]:
    def state(standing: Standing) -> str:
        if standing is verdict.chosen:
            return "winner" if verdict.status == "proven" else "best guess"
        if standing.state == "in contention" and standing.left:
            return "left the race"
        return {"present": "in use", "proven": "proven too"}.get(standing.state, standing.state)

    return [
        ("Candidate", lambda s: "the present system" if s.state == "present" else s.candidate),
        ("Standing", state),
        ("Rows", lambda s: f"{s.rows:,}"),
        ("Weighted" if verdict.weighted else "Accuracy", lambda s: percent(s.accuracy)),
    ]


def _gap(verdict: Verdict, *, with_interval: bool) -> Callable[[Standing], str]:
    def read(standing: Standing) -> str:
        if not standing.gap_interval:
            return ""
        interval = f" ({span(standing.gap_interval, points)})" if with_interval else ""
        rows = f" on {standing.gap_rows:,}" if unequal_rows(verdict) else ""
        return f"{points(standing.gap)}{interval}{rows}"

    return read


def _why_it_left(standing: Standing) -> str:
    rival = {"baseline": "always giving the same answer", None: "the field"}.get(
        standing.beaten_by, standing.beaten_by
    )
    return {
        "proven": "proven",
        "ruled out": f"ruled out by {rival}",
        "too slow": "over max_p95_ms",
        "slower": "slower than the winner",
        "hopeless": f"could not be proven against {rival} on the rows that exist",
        None: "it stayed to the end",
    }[standing.left]
