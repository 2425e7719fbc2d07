"""What stands for data and models among DVC's dependencies."""

from typing import Any

from bakeoff import files
from bakeoff.config import Model
from bakeoff.data import hub
from bakeoff.measure import journal, machine
from bakeoff.measure.sighting import Sighting
from bakeoff.plan import Plan
from bakeoff.records import Identity
from bakeoff.stages import layout


def of_data(plan: Plan) -> dict[str, Any]:
    """A user's table is hashed here, because a DVC dependency could end up in git."""
    sources = {
        f"{type(source).__name__.lower()}.{source.name}": files.digest(
            source, hub.describe(source.file)
        )
        for source in plan.sources
    }
    # DVC refuses a parameter that is absent, as these two may be.
    return sources | {"learn": plan.params.learn, "race": plan.params.race}


def of_model(model: Model, sighting: Sighting | None) -> dict[str, Any]:
    if not sighting:  # a cascade
        return {"settings": files.digest(model)}
    return {
        "identity": sighting.identity,
        "settings": files.digest(model),
        "machine": machine.name(model),
        "journal": journal.edition(model.name),
    }


def update(model: Model, identity: Identity | None) -> None:
    """DVC locks what it finds after a stage, so that must be what the stage really used."""
    path = layout.probed("model", model.name)
    used = {"identity": identity, "settings": files.digest(model)}
    files.write_json(path, files.read_json(path, dict[str, Any]) | used)
