"""What a reader must know before trusting the figures."""

from collections import defaultdict
from collections.abc import Callable

from bakeoff.records import Manifest
from bakeoff.report.blocks import listed, percent
from bakeoff.report.names import Names
from bakeoff.scoring.pairing import DISTURBED_SHARE
from bakeoff.scoring.summary import Overall, Summary

CACHED_FRACTION = 0.1  # a chat template's opening tokens are cached under any policy


def banners(summary: Summary, manifest: Manifest) -> list[str]:
    """What stands beside the verdict."""
    found = []
    if summary.partial:
        done, expected = sum(cell.total for cell in summary.cells), manifest.expected_results or 0
        count = f"{done:,} of {expected:,} decisions" if expected > done else "not all of it"
        found.append(f"PARTIAL RUN: {count} finished, so nothing here is proven.")
    if manifest.limit:
        found.append(f"PILOT of {manifest.limit} examples: a check of the set-up, not a result.")
    return found + ([summary.notice] if summary.notice else [])


def cautions(summary: Summary, manifest: Manifest, names: Names) -> list[str]:
    return list(
        dict.fromkeys(
            _setups(manifest) + _measurement(summary, names) + _data(summary, manifest, names)
        )
    )


def _setups(manifest: Manifest) -> list[str]:
    notes = []
    blind = []
    for setup in manifest.setups:
        if setup.checks and setup.checks.impossible:
            notes.append(f"{setup.model} cannot use {setup.readout}: {setup.checks.impossible}.")
            continue
        if setup.checks and not setup.checks.counts_tokens:
            notes.append(
                f"The server of {setup.model} counts no tokens, so a silent cut of long inputs "
                "could not be ruled out."
            )
        if setup.identity and not setup.identity.sees_swaps:
            blind.append(setup.model)
        if setup.identity and setup.identity.settings.get("force_sampling"):
            notes.append(f"oMLX's force_sampling overrides the temperature asked of {setup.model}.")
        if "#" in setup.model:
            notes.append(f"{setup.model} had other weights or settings than its namesake.")
    if blind:
        notes.append(
            f"The server gives no digest for {listed(dict.fromkeys(blind))}, so other weights "
            "under the same name may go unnoticed. After a swap, raise `trial`."
        )
    return notes


def _measurement(summary: Summary, names: Names) -> list[str]:
    tests: dict[str, Callable[[Overall], object]] = {
        "Timed under load from other programs": lambda o: (o.busy_share or 0) > DISTURBED_SHARE,
        "Timed on battery power": lambda o: o.on_battery,
        "The server reported cached tokens although the policy is bust-prefix, so times may be "
        "too good": lambda o: (
            o.cache_policy == "bust-prefix" and (o.cached_fraction or 0) > CACHED_FRACTION
        ),
        "Some replies held reasoning, whose time is included": lambda o: o.reasoning_rows,
        "The server sent Warning headers; with oMLX that means the schema was asked for in the "
        "prompt, not enforced": lambda o: o.warning_rows,
    }
    notes = []
    for sentence, test in tests.items():
        if found := dict.fromkeys(names.series(key) for key in summary.overall if test(key)):
            notes.append(f"{sentence}: {listed(found)}.")
    unseen: dict[str, list[Overall]] = defaultdict(list)
    for key in summary.overall:
        unseen[names.series(key)].append(key)
    counts = [
        f"{count:,} of {sum(key.total for key in keys):,} for {name}"
        for name, keys in unseen.items()
        if (count := sum(key.rows_with_unseen_labels for key in keys))
    ]
    if counts:
        notes.append(
            "In some decisions a label could not be seen among the tokens returned: "
            f"{listed(counts)}. It got probability 0, or an even part of a shared token's, which "
            "can inflate NLL."
        )
    return notes


def _data(summary: Summary, manifest: Manifest, names: Names) -> list[str]:
    notes = []
    for name, task in manifest.tasks.items():
        if task.left_out:
            causes = ", ".join(f"{count:,} ({cause})" for cause, count in task.left_out.items())
            notes.append(f"Rows of {name} left out for every candidate: {causes}.")
        if task.rows and task.rows < manifest.config.get("samples_per_task", 0):
            notes.append(f"{name} has only {task.rows:,} usable rows, and all were sampled.")
    habits: dict[str, list[str]] = {}
    for cell in summary.cells:
        if cell.same_label:
            habit, share = f"the same label, “{cell.same_label[0]}”,", cell.same_label[1]
        elif cell.same_position:
            habit, share = f"the option in position {cell.same_position[0]}", cell.same_position[1]
        else:
            continue
        sentence = f"{names.series(cell)} gives {habit} for nearly every row of {cell.task}"
        habits.setdefault(sentence, []).append(
            f"{percent(share)} at {cell.background_words:,} words"
        )
    return notes + [f"{sentence} ({', '.join(shares)})." for sentence, shares in habits.items()]
