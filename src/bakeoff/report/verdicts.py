"""A verdict in plain words: who leads the field, whether that is good enough, and what it means."""

import math
from collections.abc import Iterator

from bakeoff.report.blocks import Finding, counted, duration, goal, listed, percent, points, span
from bakeoff.report.run import Run
from bakeoff.scoring.summary import CellScore, Standing, Verdict

WORTH_AUTOMATING = 0.5  # a share of the rows
RARE = 0.2  # a label with fewer of the rows hardly shows in the accuracy
NAMED = 3  # candidates in one sentence; the table has them all


def statements(run: Run, verdict: Verdict) -> list[str]:
    """The first one opens with the status."""
    said: list[str] = [Finding(_headline(run, verdict))]
    if chosen := verdict.chosen:
        said.append(Finding(_good_enough(run, chosen)))
        if meaning := " ".join(_meaning(run, verdict, chosen)):
            said.append(meaning)
    if limits := " ".join(_limits(verdict)):
        said.append(limits)
    return said


def fit_to_use(run: Run, verdict: Verdict) -> bool:
    """Proven, and good enough on all rows or on a share that is worth having."""
    cell = run.featured(verdict)
    share = (cell.automation.share or 0) if cell else 0
    enough = verdict.good_enough == "yes" or share >= WORTH_AUTOMATING
    return verdict.status == "proven" and enough


def automated(cell: CellScore) -> str:
    return _share(cell.automation.share or 0)


def _share(share: float) -> str:
    """Rounded down, so that 100% means every row."""
    whole = math.floor(round(100 * share, 6))
    return f"{whole}% of rows" if whole else "under 1% of rows"


def _headline(run: Run, verdict: Verdict) -> str:
    rules, chosen = run.rules, verdict.chosen
    if not verdict.standings or verdict.reason == "unpaired":
        return "Undecided: the candidates have no rows in common, so they cannot be compared."
    if not chosen:
        return _nobody(run, verdict)
    if verdict.status == "undecided":
        guess = f"the best guess is {chosen.candidate}: {_figures(verdict, chosen)}"
        return f"Undecided: {guess}. {_why_undecided(verdict)}"
    rivals = len(verdict.standings) + len(verdict.waiting) > 1
    claims = [f"better than {_constant(verdict)}"]
    if rivals:
        best = "the best that meets max_p95_ms" if rules.max_p95_ms else "the best"
        claims.insert(0, f"within {rules.margin * 100:g} points of {best}")
    if rules.min_accuracy:
        claims.append(f"above min_accuracy ({goal(rules.min_accuracy)})")
    if verdict.good_enough == "yes":
        pick = f"use {chosen.candidate}"
    elif not rivals:
        pick = f"{chosen.candidate} is the only candidate"
    else:
        pick = f"{chosen.candidate} is the {'pick' if _ahead(verdict) else 'best'} of this field"
    fastest = "the fastest " if rivals and verdict.basis != "quality" else ""
    return (
        f"Proven: {pick}: {_figures(verdict, chosen)}. It is {fastest}shown to be {listed(claims)}."
    )


def _ahead(verdict: Verdict) -> Standing | None:
    """The most accurate candidate, if that is not the chosen one."""
    first, chosen = verdict.standings[0], verdict.chosen
    return first if chosen and round(first.gap - chosen.gap, 9) > 0 else None


def _nobody(run: Run, verdict: Verdict) -> str:
    in_time = [s for s in verdict.standings if s.state != "too slow"]
    if verdict.reason == "max_p95_ms":
        what = f"kept its p95 time within max_p95_ms ({duration(run.rules.max_p95_ms)})"
    elif verdict.reason == "min_accuracy":
        what = f"reached min_accuracy ({percent(run.rules.min_accuracy)})"
    else:
        what = f"did better on these rows than {_constant(verdict)}"
    who = (
        "candidate within max_p95_ms" if 0 < len(in_time) < len(verdict.standings) else "candidate"
    )
    best = (in_time or verdict.standings)[0]
    return (
        f"None: no {who} {what}. The most accurate was {best.candidate}: {_figures(verdict, best)}."
    )


def _figures(verdict: Verdict, standing: Standing) -> str:
    how = ["weighted by cost"] if verdict.weighted else []
    if len(verdict.tasks) > 1:
        how.append(f"as a mean over {len(verdict.tasks)} tasks")
    right = f"right, {listed(how)}," if how else "right"
    time = "" if standing.mean_ms is None else f", {duration(standing.mean_ms)} a decision"
    return f"{percent(standing.accuracy)} {right} on {counted(standing.rows, 'row')}{time}"


def _constant(verdict: Verdict) -> str:
    if label := verdict.commonest_labels.get(verdict.task or ""):
        return f"always answering “{label}” ({percent(verdict.commonest_accuracy)})"
    return f"always giving the same answer ({percent(verdict.commonest_accuracy)})"


def _why_undecided(verdict: Verdict) -> str:
    if verdict.reason == "incomplete":
        return "The run ended before anything was proven."
    if verdict.reason == "timing":
        return "Its times do not show that it meets max_p95_ms."
    if verdict.rows_per_task_needed:
        rows = "rows" if verdict.task else "rows a task"
        return f"About {verdict.rows_per_task_needed:,} {rows} would probably settle it."
    if verdict.rows_lacking:
        return "The table has too few rows to settle it."
    if verdict.chosen and verdict.chosen.interval == (0, 1):
        return "There are too few rows to test anything."
    return "It is too close to call at any practical number of rows."


def _good_enough(run: Run, chosen: Standing) -> str:
    answer, place = {
        "yes": ("Good enough", "above"),
        "no": ("Not good enough to decide every row", "below"),
        "unknown": ("Not shown to be good enough for every row", "on either side of"),
    }[chosen.good_enough]
    target = goal(run.rules.target_accuracy)
    return f"{answer}: its accuracy is {span(chosen.interval)}, {place} the target of {target}."


def _meaning(run: Run, verdict: Verdict, chosen: Standing) -> Iterator[str]:
    if cell := run.featured(verdict):
        if len(run.lengths) > 1 and verdict.machine is not None:
            lengths = listed(
                f"{percent(each.judged_accuracy)} at {each.background_words:,}"
                for each in run.cells(verdict, chosen.candidate)
            )
            yield f"That is a mean over background words: {lengths}."
        if cell.costs:
            yield from _one_label(cell, cell.costs.index(max(cell.costs)))
        elif len(cell.labels) == 2 and min(cell.support) < RARE * cell.total:
            yield from _one_label(cell, cell.support.index(min(cell.support)))
        if chosen.good_enough != "yes":
            yield _automation(run, cell)
    if fit_to_use(run, verdict) and run.kind(chosen.model) in ("tfidf", "embedding"):
        chats = [s for s in verdict.standings if run.kind(s.model) == "chat"]
        # Where the target is met only in part, a language model might meet it in full.
        if chosen.good_enough == "yes":
            yield "No language model is needed here."
        elif chats and not any(s.good_enough == "yes" or s.state == "too slow" for s in chats):
            yield "None of the language models tried is needed here."
    if chosen.passed_on is not None:
        yield f"It passes on {percent(chosen.passed_on)} of rows; both its models must be loaded."
    if verdict.present_gap is not None and verdict.present_gap_interval:
        yield _against_present(verdict.present_gap, verdict.present_gap_interval)


def _one_label(cell: CellScore, index: int) -> Iterator[str]:
    recall, precision = cell.recall[index], cell.precision[index]
    if recall is not None:
        if cell.confusion:  # a row without an answer is not found, though recall leaves it out
            recall = cell.confusion[index][index] / cell.support[index]
        found = f"It finds {percent(recall)} of the {cell.support[index]:,} “{cell.labels[index]}”"
        right = f", and {percent(precision)} of such answers are right" if precision else ""
        yield f"{found} rows{right}."


def _automation(run: Run, cell: CellScore) -> str:
    found, target = cell.automation, goal(cell.automation.target)
    if found.status == "too_few_rows":
        return "It answered too few rows to show what share it can decide alone."
    it = f"At {cell.background_words:,} words it" if len(run.lengths) > 1 else "It"
    if found.threshold is None and found.share_seen >= WORTH_AUTOMATING:
        surest = f"on the {_share(found.share_seen)} that it is surest of"
        where = surest if found.share_seen < 1 else "here"
        return f"{it} reached {target} {where}, but {found.rows:,} rows do not certify that."
    if found.threshold is None:
        return f"{it} is not shown to reach {target} even on the rows that it is surest of."
    if found.share == 1:
        return f"{it} is certified at {target} above a probability that every row here reached."
    accuracy = "weighted accuracy" if cell.costs else "accuracy"
    return f"{it} can decide {automated(cell)} at {target} {accuracy}; send the rest to a person."


def _against_present(gap: float, interval: tuple[float, float]) -> str:
    if interval[0] > 0:
        finding = "It beats the present system"
    elif interval[1] < 0:
        finding, gap, interval = "The present system is better", -gap, (-interval[1], -interval[0])
    else:
        finding = "It cannot be told apart from the present system"
    return f"{finding}: {points(gap)} points ({span(interval, points)}) on the same rows."


def _limits(verdict: Verdict) -> Iterator[str]:
    """What the verdict leaves open."""
    everyone, chosen = verdict.standings, verdict.chosen
    faster = []
    if chosen and chosen.mean_ms and verdict.basis != "quality":
        open_ = [s for s in everyone if s.state == "in contention" and not s.time_tied]
        faster = [s.candidate for s in open_ if (s.mean_ms or 0) < chosen.mean_ms and not s.left]
    if chosen and (ahead := _ahead(verdict)):
        time = "" if ahead.mean_ms is None else f", at {duration(ahead.mean_ms)} a decision"
        yield f"{ahead.candidate} was more accurate on the rows that both answered{time}."
    for opening, found in (
        ("Faster and still in contention:", faster),
        ("Its time cannot be told from that of", [s.candidate for s in everyone if s.time_tied]),
        ("Not asked yet:", verdict.waiting),
        ("Not compared, for lack of some tasks:", verdict.unpaired),
    ):
        if found:
            more = [f"{len(found) - NAMED} more"] if len(found) > NAMED else []
            yield f"{opening} {listed([*found[:NAMED], *more])}."
    if everyone and verdict.machine is None:
        yield "This speaks of quality only: times from different machines are not ranked."
    elif verdict.basis == "quality" and any(s.disturbed for s in everyone):
        yield "This speaks of quality only: load or battery power may have changed who is fastest."
