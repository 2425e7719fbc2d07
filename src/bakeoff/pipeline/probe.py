"""The probe stage: small files that change exactly when a later stage must run again."""

from pathlib import Path

from bakeoff import catalog, codehash, files
from bakeoff.config import Model, Pin
from bakeoff.measure import journal, machine
from bakeoff.measure.sighting import Sighting, sight
from bakeoff.pipeline import data, layout
from bakeoff.pipeline.plan import Plan
from bakeoff.readouts.support import require_readout


def of_model(model: Model, sighting: Sighting) -> dict[str, object]:
    return {
        "identity": sighting.identity,
        "settings": files.digest(model),
        "machine": machine.name(model),
        "journal": journal.edition(model.name),
    }


def probe(plan: Plan) -> None:
    for name in plan.params.models:
        require_readout(plan.models[name], plan.params.readouts)
    pins: list[object] = [model.checkpoint or model.gguf for model in plan.models.values()]
    pins += [source.file for source in plan.sources if isinstance(source.file, Pin)]
    found: dict[tuple[str, str], object] = {
        ("file", str(catalog.PARAMS)): files.digest(plan.params),
        ("file", "downloads"): files.digest(pins),
        **{("data", name): found for name, found in data.fingerprints(plan).items()},
        **{("model", name): of_model(m, sight(m)) for name, m in plan.models.items()},
    }
    for stage, parts in codehash.STAGES.items():
        entry_point = codehash.of_file(Path("stages", f"{stage}.py"))
        found["code", stage] = files.digest(codehash.of(*parts), entry_point)
    for (kind, name), fingerprint in found.items():
        files.write_json(layout.probed(kind, name), fingerprint)
    # score depends on this folder even when no model is tested, and DVC warns of an empty one.
    files.write(layout.SPEED / "README", "The speed stage writes a file here for each model.\n")
    files.write_json(layout.invocation(), layout.Invocation())
