"""A verdict in plain words."""

import shlex

from bakeoff.config import NAME
from bakeoff.report.blocks import (
    Command,
    Section,
    duration,
    listed,
    percent,
    points,
    span,
    table,
)
from bakeoff.report.names import Names
from bakeoff.scoring.summary import Rules, Standing, Summary, Verdict


def shown(summary: Summary) -> list[Verdict]:
    """With one task, the overall verdict is that task's."""
    one_task = len({cell.task for cell in summary.cells}) == 1
    return [verdict for verdict in summary.verdicts if verdict.task or not one_task]


def title(verdict: Verdict, names: Names) -> str:
    return ", ".join([verdict.task or "All tasks", *names.conditions(verdict)])


def section(verdict: Verdict, rules: Rules, names: Names) -> Section:
    standings = table(
        verdict.standings,
        [
            ("Candidate", lambda s: s.candidate),
            ("Standing", lambda s: s.state),
            ("Accuracy", lambda s: percent(s.accuracy)),
            ("95% interval", lambda s: span(s.interval)),
            ("Gap to best, points", _gap),
            ("Median", lambda s: duration(s.p50_ms)),
            ("p95", lambda s: duration(s.p95_ms)),
            ("Pareto front", lambda s: "yes" if s.pareto else ""),
        ],
        text_columns=2,
    )
    notes = [headline(verdict, rules), *details(verdict)]
    return Section(title(verdict, names), notes, [standings] * bool(standings.rows), verdict.status)


def headline(verdict: Verdict, rules: Rules) -> str:
    chosen = verdict.chosen
    commonest = f"always giving the commonest label ({percent(verdict.commonest_accuracy)})"
    if verdict.reason == "unpaired":
        return "Undecided: the candidates have no rows in common, so they cannot be compared."
    if not chosen:
        best = next((s for s in verdict.standings if s.state != "too slow"), verdict.standings[0])
        what = {
            "baseline": f"did better on these rows than {commonest}",
            "min_accuracy": f"reached min_accuracy ({percent(rules.min_accuracy)})",
            "max_p95_ms": f"kept its p95 time within max_p95_ms ({duration(rules.max_p95_ms)})",
        }[str(verdict.reason)]
        who = "candidate"
        if verdict.reason != "max_p95_ms" and any(s.state == "too slow" for s in verdict.standings):
            who = "candidate within max_p95_ms"
        return f"None: no {who} {what}. The most accurate was {_figures(best)}."
    if verdict.status == "undecided":
        return f"Undecided: the best guess is {_figures(chosen)}. {_way_forward(verdict)}"
    claims = [f"better than {commonest}"]
    if len(verdict.standings) > 1:
        rivals = "the best that meets max_p95_ms" if rules.max_p95_ms else "the best"
        claims.insert(0, f"within {rules.margin * 100:g} points of {rivals}")
    if rules.min_accuracy:
        claims.append(f"above min_accuracy ({percent(rules.min_accuracy)})")
    fastest = verdict.basis != "quality" and len(verdict.standings) > 1
    return (
        f"Proven: use {_figures(chosen)}. It is {'the fastest candidate ' * fastest}shown, with "
        f"95% confidence on {verdict.rows:,} rows, to be {listed(claims)}."
    )


def details(verdict: Verdict) -> list[str]:
    notes: list[str] = []
    chosen = verdict.chosen

    def mention(sentence: str, found: list[Standing]) -> None:
        if found:
            notes.append(sentence.replace("{}", listed(s.candidate for s in found)))

    everyone = verdict.standings
    if chosen and verdict.basis != "quality":
        open_ = [s for s in everyone if s.state == "in contention" and not s.time_tied]
        faster = [s for s in open_ if (s.p50_ms or 0) < (chosen.p50_ms or 0)]
        mention("Faster and still in contention: {}.", faster)
        mention(
            "Its time cannot be told apart from that of {}.", [s for s in everyone if s.time_tied]
        )
    mention("Ruled out: {}.", [s for s in everyone if s.state == "ruled out"])
    mention("Over max_p95_ms: {}.", [s for s in everyone if s.state == "too slow"])
    if verdict.unpaired:
        notes.append(f"Not compared, for lack of some tasks: {listed(verdict.unpaired)}.")
    if verdict.present_accuracy is not None:
        lead = verdict.present_gap_interval
        notes.append(
            f"The present system is right on {percent(verdict.present_accuracy)}"
            + (f"; this candidate's lead over it is {span(lead, points)} points." if lead else ".")
        )
    if verdict.machine is None and everyone:
        notes.append("This speaks of quality only: times from different machines are not ranked.")
    elif verdict.basis == "quality" and everyone:
        disturbed = [s for s in everyone if s.disturbed]
        mention(
            "This speaks of quality only, because other programs were busy while {} ran. To retime "
            "on a quiet machine (add any other settings that you gave this run):",
            disturbed,
        )
        notes += [retime(s.model, s.readout, verdict.cache_policy) for s in disturbed]
    return notes


def retime(model: str, readout: str, policy: str) -> str:
    settings = [f"model={model.split('#')[0]}", f"readout={readout}", f"cache_policy={policy}"]
    command = f"python -m stages.infer {shlex.join(settings)} retime=true && dvc repro"
    safe = all(NAME.fullmatch(setting.partition("=")[2]) for setting in settings)
    return Command(command) if safe else command


def _gap(standing: Standing) -> str:
    if not standing.gap_interval:
        return ""
    return f"{points(standing.gap)} ({span(standing.gap_interval, points)})"


def _figures(standing: Standing) -> str:
    time = f", median {duration(standing.p50_ms)} a decision" if standing.p50_ms is not None else ""
    return f"{standing.candidate}: {percent(standing.accuracy)} right{time}"


def _way_forward(verdict: Verdict) -> str:
    if verdict.reason == "incomplete":
        return "A partial run or a pilot proves nothing."
    if verdict.reason == "timing":
        return "Its times do not show that it meets max_p95_ms."
    if not verdict.rows_per_task_needed:
        return "It is too close to call at any practical number of rows."
    more = verdict.rows_per_task_needed - verdict.rows_per_task
    short = verdict.rows_available and verdict.rows_available < verdict.rows_per_task_needed
    lack = f", but the table has {verdict.rows_available:,}" if short else ""
    return (
        f"About {more:,} more rows per task would probably settle it "
        f"(samples_per_task={verdict.rows_per_task_needed}{lack})."
    )
