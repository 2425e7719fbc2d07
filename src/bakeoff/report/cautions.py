"""What a reader must know before trusting the figures."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping

from bakeoff.records import Setup
from bakeoff.report.blocks import Block, Command, listed, percent
from bakeoff.report.run import Run
from bakeoff.scoring.summary import DISTURBED_SHARE, CellScore, Overall

CACHED_FRACTION = 0.1  # a chat template's opening tokens are cached under any policy

Tests = Mapping[str, Callable[[Overall], object]]
_TIMING: Tests = {
    "Timed under load from other programs": lambda o: (o.busy_share or 0) > DISTURBED_SHARE,
    "Timed on battery power": lambda o: o.on_battery,
    "The server reported cached tokens although the policy is bust-prefix, so times may be "
    "too good": lambda o: (
        o.cache_policy == "bust-prefix" and (o.cached_fraction or 0) > CACHED_FRACTION
    ),
}
_REPLIES: Tests = {
    "Some replies held reasoning, whose time is included": lambda o: o.reasoning_rows,
    "The server sent Warning headers; with oMLX that means the schema was asked for in the "
    "prompt, not enforced": lambda o: o.warning_rows,
}


def banners(run: Run) -> list[str]:
    """What stands above the verdict."""
    summary, manifest = run.summary, run.manifest
    found = []
    if summary.partial:
        done, expected = sum(cell.total for cell in summary.cells), manifest.expected_results or 0
        count = f"{done:,} of {expected:,}" if expected > done else f"{done:,}"
        found.append(f"PARTIAL RUN: {count} decisions finished. The verdict rests on those alone.")
    if manifest.limit:
        found.append(f"PILOT of {manifest.limit} examples: a check of the set-up, not a result.")
    for task in manifest.tasks:
        if not any(verdict.task == task for verdict in run.verdicts):
            advice = ["Add a model that can, such as tfidf or minilm."]
            reasons = impossible(run, task)
            if not reasons or not all(setup.impossible for setup in run.setups(task)):
                advice = []  # the run ended before it got there
            found.append(" ".join([f"NO VERDICT on {task}: it has no answers.", *reasons, *advice]))
    return found + ([summary.notice] if summary.notice else [])


def impossible(run: Run, task: str | None) -> list[str]:
    """The candidates that are missing from a task's field, and why."""
    found = [
        f"Impossible: {setup.model} cannot use {_way(setup)}: {setup.impossible.rstrip('.')}."
        for setup in run.setups(task)
        if task and setup.impossible
    ]
    return list(dict.fromkeys(found))


def _way(setup: Setup) -> str:
    return f"{setup.readout} with variant {setup.variant}" if setup.variant else setup.readout


def cautions(run: Run) -> list[str]:
    """What could change a decision."""
    return list(
        dict.fromkeys([*_setups(run), *_matching(run, _TIMING), *_data(run), *_habits(run)])
    )


def technical(run: Run) -> list[Block]:
    """What matters to whoever runs the servers."""
    notes = [*_matching(run, _REPLIES), *_unseen_labels(run)]
    blind = [
        setup.model
        for setup in run.manifest.setups
        if setup.identity and not (setup.identity.sees_swaps or setup.identity.replies)
    ]
    if blind:
        notes.append(
            f"The server gives no digest for {listed(dict.fromkeys(blind))}, so other weights "
            "under the same name may go unnoticed. After a swap, raise `trial`."
        )
    blocks: list[Block] = [notes] if notes else []
    if any(s.disturbed for verdict in run.verdicts for s in verdict.standings):
        blocks += [
            "To retime on a quiet machine (add any other settings that you gave this run):",
            Command("python -m stages.infer retime=true && dvc repro"),
        ]
    return blocks


def _setups(run: Run) -> Iterator[str]:
    for setup in run.manifest.setups:
        if setup.impossible:
            continue
        if setup.kind == "chat" and setup.checks and not setup.checks.counts_tokens:
            yield (
                f"The server of {setup.model} counts no tokens, so a silent cut of long inputs "
                "could not be ruled out."
            )
        if setup.checks and setup.checks.caution:
            yield f"{setup.model}: {setup.checks.caution}."
        if setup.identity and setup.identity.settings.get("force_sampling"):
            yield f"oMLX's force_sampling overrides the temperature asked of {setup.model}."
        if "#" in setup.model:
            yield f"{setup.model} had other weights or settings than its namesake."


def _matching(run: Run, tests: Tests) -> Iterator[str]:
    for sentence, test in tests.items():
        if found := dict.fromkeys(run.name(key) for key in run.summary.overall if test(key)):
            yield f"{sentence}: {listed(found)}."


def _unseen_labels(run: Run) -> Iterator[str]:
    unseen: Counter[str] = Counter()
    total: Counter[str] = Counter()
    for key in run.summary.overall:
        unseen[run.name(key)] += key.rows_with_unseen_labels
        total[run.name(key)] += key.total
    if counts := [f"{n:,} of {total[name]:,} for {name}" for name, n in unseen.items() if n]:
        yield (
            "In some decisions a label could not be seen among the tokens returned: "
            f"{listed(counts)}. Its probability there is an estimate, which NLL feels most."
        )


def _data(run: Run) -> Iterator[str]:
    for name, task in run.manifest.tasks.items():
        if task.left_out:
            causes = ", ".join(f"{count:,} ({cause})" for cause, count in task.left_out.items())
            yield f"Rows of {name} left out for every candidate: {causes}."
    for key in run.summary.overall:
        if key.valid < key.total:
            words = f" at {key.background_words:,} words" if len(run.lengths) > 1 else ""
            missing = f"{key.total - key.valid:,} of {key.total:,} rows{words}"
            yield f"{run.name(key)} gave no answer on {missing}, which count as wrong."


def _nearly_always_true(cell: CellScore, label: str, share: float) -> bool:
    """Where the other labels are rare, a good candidate gives this one for most rows too."""
    others = 1 - cell.support[cell.labels.index(label)] / cell.total
    return 1 - share >= others / 2


def _habits(run: Run) -> list[str]:
    habits: dict[str, list[str]] = {}
    for cell in run.summary.cells:
        if cell.same_label and not _nearly_always_true(cell, *cell.same_label):
            habit, share = f"the same label, “{cell.same_label[0]}”,", cell.same_label[1]
        elif cell.same_position:
            habit, share = f"the option in position {cell.same_position[0]}", cell.same_position[1]
        else:
            continue
        sentence = f"{run.name(cell)} gives {habit} for nearly every row of {cell.task}"
        words = f" at {cell.background_words:,} words" if len(run.lengths) > 1 else ""
        habits.setdefault(sentence, []).append(f"{percent(share)} of {cell.total:,}{words}")
    return [f"{sentence} ({', '.join(shares)})." for sentence, shares in habits.items()]
