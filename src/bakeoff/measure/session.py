"""Measure one run, or a sweep of them. Whatever stops it, it returns what has been measured."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec
from msgspec.structs import replace

from bakeoff import files
from bakeoff.data.sample import Sample
from bakeoff.errors import BakeoffError, DataError, SetupError, Stopped, explain
from bakeoff.measure import field as entering
from bakeoff.measure import interrupt, machine
from bakeoff.measure.bench import Bench
from bakeoff.measure.entrant import Entrant
from bakeoff.measure.item import Item, items
from bakeoff.plan import Plan
from bakeoff.records import Identity, Manifest, Results, require_one_readout
from bakeoff.store import merge, private

Run = tuple[Plan, Sample]


@dataclass(frozen=True)
class Outcome:
    results: Results
    errors: list[BakeoffError] = field(default_factory=list)
    identities: dict[str, Identity | None] = field(default_factory=dict)  # by model


def measure(runs: Sequence[Run]) -> Outcome:
    models = [model for plan, _ in runs for model in plan.asked]
    errors: list[BakeoffError] = []
    with Bench(models) as bench:
        fields = [entering.entrants(plan, sample, bench) for plan, sample in runs]
        entering.require_present([entrant for own in fields for entrant in own], bench)
        bench.asking = True
        try:
            _ask(runs, fields, bench)
            interrupt.check()
        except KeyboardInterrupt:
            errors.append(Stopped("Stopped at once; the same command resumes."))
        except BakeoffError as error:
            errors.append(error)
        except OSError as error:
            errors.append(DataError(explain(error)))
        bench.asking, bench.stopped = False, bool(errors)
        parts = [_results(run, own, bench) for run, own in zip(runs, fields, strict=True)]
        identities = {model.name: bench.sighting(model).identity for model in models}
    return Outcome(merge.merge(parts), errors, identities)


def _ask(runs: Sequence[Run], fields: Sequence[list[Entrant]], bench: Bench) -> None:
    everyone = [entrant for own in fields for entrant in own]
    fixed: list[Entrant] = []
    races: dict[str, list[Entrant]] = defaultdict(list)
    for (plan, _), own in zip(runs, fields, strict=True):
        for entrant in own:
            if plan.one_off.retime:
                entrant.ask(entrant.answered(entrant.items), retime=True)
            if plan.races:
                races[files.digest(plan.contest, entrant.entry.policy)].append(entrant)
            else:
                fixed.append(entrant)
    fixed.sort(key=entering.is_absent)
    for index, entrant in enumerate(fixed):
        bench.progress.later = sum(len(each.items) for each in fixed[index + 1 :])
        entrant.ask(entrant.items)
        _require_readout(entrant, everyone)
    for own in races.values():
        from bakeoff.measure import race  # it brings in numpy, which a fixed sample can do without

        race.run(own, lambda entrant: _require_readout(entrant, everyone))
    if not any(entrant.expected() for entrant in everyone):
        reasons = [(e, e.checks(task)) for e in everyone for task in e.wordings]
        listed = {f"{e.candidate}: {checks.impossible}" for e, checks in reasons if checks}
        raise SetupError(f"No candidate can be measured ({'; '.join(sorted(listed))}).")


def _require_readout(entrant: Entrant, everyone: Sequence[Entrant]) -> None:
    name = entrant.entry.model.name
    require_one_readout(name, [each.checks() for each in everyone if each.entry.model.name == name])


def _results(run: Run, own: Sequence[Entrant], bench: Bench) -> Results:
    plan, sample = run
    # `auto` may turn out to be a readout that is also entered by name.
    own = list({(entrant.candidate, entrant.entry.policy): entrant for entrant in own}.values())
    rows = [row for entrant in own for row in entrant.rows()]
    expected: int | None = sum(entrant.expected() for entrant in own)
    partial = len(rows) < (expected or 0)
    if plan.races:
        partial, expected = bench.stopped, None if bench.stopped else len(rows)
    hints = []
    if plan.params.learn and not bench.stopped:
        from bakeoff.measure.hints import cascade_hints

        hints = cascade_hints(own, rows)
    local = [m for entrant in own for m in entrant.models if not machine.is_remote(m)]
    manifest = replace(
        describe(plan, sample),
        partial=partial,
        expected_results=expected,
        setups=[entrant.setup(task) for entrant in own for task in entrant.wordings],
        machines={machine.name(model): machine.facts() for model in local},
        cascade_hints=hints,
    )
    warmups = [warmup for entrant in own for warmup in entrant.warmups()]
    return Results(manifest=manifest, rows=rows, warmups=warmups)


def describe(plan: Plan, sample: Sample) -> Manifest:
    """The settings and the sample. The texts of a large table are kept privately, for `errors`."""
    wordings = {task: own for task, (own, *_) in sample.wordings.items()}
    by_example: dict[str, list[Item]] = defaultdict(list)
    examples = sample.examples[: plan.one_off.limit]
    for item in items(wordings, examples, plan.params.background_words):
        by_example[item.example.id].append(item)
    listed = []
    texts: dict[str, dict[str, tuple[str, str]]] = {task: {} for task in wordings}
    for name, own in by_example.items():
        first = own[0]
        texts[first.example.task][name] = (first.case.question.text, first.text)
        own.sort(key=lambda item: item.words)
        listed.append(
            {
                "id": name,
                "gold": first.example.gold,
                "option_order": first.case.question.order,
                "state_hash": {str(item.words): files.sha256(item.case.state) for item in own},
            }
        )
    kept = {t: replace(sample.tasks[t], texts=private.keep(texts[t])) for t in sample.large}
    return Manifest(
        limit=plan.one_off.limit,
        config=msgspec.to_builtins(plan.params),
        tasks=sample.tasks | kept,
        background=sample.background,
        sample=listed,
    )
