"""The fetch and sample stages."""

from bakeoff import files
from bakeoff.config import Pin
from bakeoff.data import hub
from bakeoff.pipeline import layout
from bakeoff.pipeline.plan import Plan
from bakeoff.servers import weights


def fingerprints(plan: Plan) -> dict[str, str]:
    """A user's table is hashed here, because a DVC dependency could end up in git."""
    return {
        f"{type(source).__name__.lower()}.{source.name}": files.digest(
            source, hub.describe(source.file)
        )
        for source in plan.sources
    }


def fetch(plan: Plan) -> None:
    pins = [source.file for source in plan.sources if isinstance(source.file, Pin)]
    for pin in pins:
        hub.fetch(pin, "dataset")
    for model in plan.models.values():
        if model.checkpoint or isinstance(model.gguf, Pin):
            weights.verified(model)
    layout.check_params()
    files.write_json(layout.FETCHED, pins)


def sample(plan: Plan) -> None:
    drawn = plan.draw()
    layout.check_params()
    for name, fingerprint in fingerprints(plan).items():
        layout.check_unchanged("data", name, fingerprint)
    files.write_json(layout.SAMPLE, drawn)
