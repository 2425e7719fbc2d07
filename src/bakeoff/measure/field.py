"""Who is entered in a run, and whether they can all be reached."""

from collections.abc import Sequence

from bakeoff.config import ALL_VARIANTS, Model
from bakeoff.console import say
from bakeoff.data.sample import Sample
from bakeoff.errors import ConfigError, SetupError
from bakeoff.measure.bench import Bench, Unanswered
from bakeoff.measure.cascading import Cascading
from bakeoff.measure.entrant import Entrant, Entry
from bakeoff.measure.item import Item
from bakeoff.measure.single import Single
from bakeoff.plan import Plan
from bakeoff.servers.identity import Absent


def entrants(plan: Plan, sample: Sample, bench: Bench) -> list[Entrant]:
    """Model by model, so that a server loads each once. Cascades come after their members."""
    params = plan.params
    singles: dict[tuple[object, ...], Single] = {}

    def entry(model: Model, readout: str, variant: str | None, policy: str) -> Entry:
        return Entry(model, readout, variant, policy, params, sample, plan.one_off.limit)

    def single(model: Model, readout: str, variant: str | None, policy: str) -> Single:
        if (key := (model.name, readout, variant, policy)) not in singles:
            singles[key] = Single(entry(model, readout, variant, policy), bench)
        return singles[key]

    def entrant(model: Model, readout: str, variant: str | None, policy: str) -> Entrant:
        if not model.cascade:
            return single(model, readout, variant, policy)
        members = (plan.models[name] for name in model.cascade)
        first, then = (single(each, _readouts(each, plan)[0], None, policy) for each in members)
        return Cascading(entry(model, readout, None, policy), bench, first, then)

    models = sorted((plan.models[name] for name in params.models), key=lambda m: bool(m.cascade))
    found = [
        entrant(model, readout, variant, policy)
        for model in models
        for readout in _readouts(model, plan)
        for policy in params.cache_policies
        for variant in _variants(model, sample)
        if plan.one_off.variant in (ALL_VARIANTS, variant)
    ]
    for each in found:
        if each.entry.model.cascade and not any(sample.training.values()):
            raise ConfigError(
                f"The cascade {each.entry.model.name} needs training rows for its threshold, and "
                "no task has any; label more rows, or raise train_share."
            )
    return found


def require_present(field: Sequence[Entrant], bench: Bench) -> None:
    """Name every model that has work to do and is not on offer, before anything is measured.

    A model may wait its turn only on a server that holds one other model of the field.
    """
    models = [model for entrant in field for model in entrant.models]
    in_use = {model.server.url for model in models if not bench.sighting(model).absent}
    absent: dict[str, tuple[str | None, Absent]] = {}
    for entrant in field:
        missing = [(m, why) for m in entrant.models if (why := bench.sighting(m).absent)]
        if missing and _has_work(entrant):
            absent |= {model.name: (model.server.url, why) for model, why in missing}
    if any(len(why.offered) != 1 or url not in in_use for url, why in absent.values()):
        raise SetupError("\n".join(f"{name}: {why.reason}." for name, (_, why) in absent.items()))
    if absent:
        say(f"Not loaded yet, and so measured in a later run: {', '.join(absent)}.")


def is_absent(entrant: Entrant) -> bool:
    return any(entrant.bench.sighting(model).absent for model in entrant.models)


def first_turn(entrant: Entrant) -> list[Item]:
    """What everyone in a race answers."""
    from bakeoff.scoring.schedule import FIRST_ROWS  # late, since it brings in numpy

    return entrant.first(dict.fromkeys(entrant.wordings, FIRST_ROWS))


def _has_work(entrant: Entrant) -> bool:
    wanted = first_turn(entrant) if entrant.entry.params.race else entrant.items
    try:
        with entrant.bench.replaying():
            entrant.ask(wanted)
    except Unanswered:
        return True
    return False


def _readouts(model: Model, plan: Plan) -> list[str]:
    if model.kind != "chat":
        return ["cascade" if model.cascade else "head"]
    return [readout for readout in plan.params.readouts if readout != "head"] or ["head"]


def _variants(model: Model, sample: Sample) -> list[str | None]:
    """A head reads no question or examples, so it has only variants that describe the options."""
    names: list[str | None] = [None]
    for own, *others in sample.wordings.values():
        for wording in others:
            described = wording.descriptions != own.descriptions
            if model.kind == "chat" or (model.kind == "embedding" and described):
                names.append(wording.variant)
    return list(dict.fromkeys(names))
