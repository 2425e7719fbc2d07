"""Where one name stood for different things in the parts of a merge, tell them apart."""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, TypeVar

from msgspec.structs import replace

from bakeoff import files
from bakeoff.migrations.results import reading
from bakeoff.records import Results, Row, Setup

Traits = dict[Hashable, object]  # two things differ if they disagree on a trait that both have
Names = Mapping[str, str]  # new by old
R = TypeVar("R", Row, Setup)


def tell_apart(parts: Sequence[Results]) -> list[Results]:
    """The later models and variants become `name#2`, `name#3` and so on."""
    models, variants, heard = _Register(), _Register(), _Heard()
    renamed = []
    for part in parts:
        new_variants = variants.names(_variant_traits(part))
        setups = [_renamed(setup, {}, new_variants) for setup in part.manifest.setups]
        answered = defaultdict(list)
        for row in part.rows:
            answered[place(row)].append(row)
        traits: dict[str, Traits] = {own[0].model: {} for own in answered.values()}
        for setup, stored in zip(setups, part.manifest.setups, strict=True):
            own = _model_traits(setup, answered.get(place(stored), []), heard)
            traits.setdefault(setup.model, {}).update(own)
        cascades = {setup.model: setup.members for setup in setups if setup.members}
        new_models = models.names({m: own for m, own in traits.items() if m not in cascades})
        for name, members in cascades.items():
            traits[name]["members"] = [new_models.get(member, member) for member in members]
        new_models |= models.names({name: traits[name] for name in cascades})
        renamed.append(_rename(part, new_models, new_variants))
    return renamed


class _Register:
    """What each name has stood for so far."""

    def __init__(self) -> None:
        self._families: dict[str, dict[str, Traits]] = defaultdict(dict)  # by the name before `#`

    def names(self, part: Mapping[str, Traits]) -> dict[str, str]:
        """Only those that change. What one part holds apart stays apart."""
        given: dict[str, str] = {}  # old by new
        for name, own in part.items():
            family = self._families[name.partition("#")[0]]
            for known in sorted(family, key=lambda known: known != name):
                if known not in given and _agree(own, family[known]):
                    given[known] = name
                    family[known] |= own
                    break
        placed = set(given.values())
        for name in sorted(part.keys() - placed, key=lambda name: (len(name), name)):
            stem = name.partition("#")[0]
            family = self._families[stem]
            choices = itertools.chain([name], (f"{stem}#{n}" for n in itertools.count(2)))
            free = next(choice for choice in choices if choice not in family)
            given[free], family[free] = name, dict(part[name])
        return {old: new for new, old in given.items() if old != new}


def _agree(own: Traits, known: Traits) -> bool:
    return all(known.get(trait, value) == value for trait, value in own.items())


class _Heard:
    """Numbers the replies that stand in for a digest. Two hearings may differ by rounding."""

    def __init__(self) -> None:
        self._known: list[list[dict[str, float]]] = []

    def number(self, replies: list[dict[str, float]]) -> int:
        if replies not in self._known:
            from bakeoff.servers.replies import agree

            for number, known in enumerate(self._known):
                if agree(known, replies):
                    return number
            self._known.append(replies)
        return self._known.index(replies)


def _variant_traits(part: Results) -> dict[str, Traits]:
    traits: dict[str, Traits] = {row.variant: {} for row in part.rows if row.variant}
    for name, task in part.manifest.tasks.items():
        for variant, question in task.variants.items():
            traits.setdefault(variant, {})[name] = question
    for setup in part.manifest.setups:
        if setup.variant and setup.wording:  # its examples follow from the seed
            traits.setdefault(setup.variant, {})[setup.task, setup.seed] = setup.wording
    return traits


def _model_traits(setup: Setup, rows: Sequence[Row], heard: _Heard) -> Traits:
    """A run that was stopped early knows only some of them."""
    ready = setup.frozen or setup.code
    traits: Traits = {"kind": setup.kind, ("url", setup.machine): setup.url_hash}
    if (identity := setup.identity) and (ready or not setup.members):
        traits["model"] = (identity.id, identity.quantization, setup.extra_hash)
        traits["server", setup.machine] = files.digest(replace(identity, replies=None))
        if identity.sees_swaps:
            traits["weights"] = identity.weights
        if identity.replies:
            traits["replies", setup.machine] = heard.number(identity.replies)
    if ready:
        traits["request"] = setup.request
        traits |= {(setup.readout, name): value for name, value in reading(setup, rows).items()}
        traits["training", setup.task, setup.variant, setup.seed] = setup.training
    if setup.training_rows and setup.frozen:  # another release may fit the same rows differently
        traits["fit", place(replace(setup, model=""))] = setup.frozen
    return traits


def place(each: Row | Setup) -> tuple[Hashable, ...]:
    """A candidate on a task, under one set of conditions, at any length."""
    conditions = (each.cache_policy, each.target_position, each.concurrency, each.trial, each.seed)
    return each.model, each.readout, each.variant, each.task, each.machine, *conditions


def _renamed(record: R, models: Names, variants: Names) -> R:
    changes: dict[str, Any] = {
        "model": models.get(record.model, record.model),
        "variant": record.variant and variants.get(record.variant, record.variant),
    }
    if isinstance(record, Setup):
        changes["members"] = [models.get(member, member) for member in record.members]
    elif record.decided_by:
        changes["decided_by"] = models.get(record.decided_by, record.decided_by)
    return replace(record, **changes)


def _rename(part: Results, models: Names, variants: Names) -> Results:
    if not models and not variants:
        return part

    def model(name: str) -> str:
        return models.get(name, name)

    old = part.manifest
    manifest = replace(
        old,
        setups=[_renamed(setup, models, variants) for setup in old.setups],
        tasks={
            name: replace(task, variants={variants.get(v, v): q for v, q in task.variants.items()})
            for name, task in old.tasks.items()
        },
        # A hint is a command, which cannot name what the project has no file for.
        cascade_hints=[h for h in old.cascade_hints if not {h.first, h.then} & models.keys()],
        speed=[
            each | {"bakeoff": each["bakeoff"] | {"model": model(each["bakeoff"]["model"])}}
            for each in old.speed
        ],
    )
    return Results(
        manifest=manifest,
        rows=[_renamed(row, models, variants) for row in part.rows],
        warmups=[replace(warmup, model=model(warmup.model)) for warmup in part.warmups],
    )
