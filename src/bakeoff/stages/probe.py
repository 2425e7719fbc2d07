"""Write small files that change exactly when a later stage must run again."""

from pathlib import Path

from bakeoff import catalog, codehash, files
from bakeoff.candidates.chat.readouts.support import require_readout
from bakeoff.candidates.identities import sight_all
from bakeoff.config import Pin
from bakeoff.plan import Plan
from bakeoff.records import now
from bakeoff.stages import fingerprints, layout


def run(plan: Plan) -> None:
    params = plan.params
    for model in plan.asked:
        require_readout(model, params.readouts)
    began = layout.Invocation(now(), files.file_sha256(catalog.PARAMS))
    pins: list[object] = [(m.checkpoint, m.gguf, m.onnx) for m in plan.models.values()]
    pins += [source.file for source in plan.sources if isinstance(source.file, Pin)]
    found = {
        layout.probed("file", "downloads"): files.digest(pins),
        layout.probed("file", "data"): fingerprints.of_data(plan),
    }
    sightings = sight_all(plan.models.values())
    for name, model in plan.models.items():
        found[layout.probed("model", name)] = fingerprints.of_model(model, sightings.get(name))
    for stage in layout.STAGES:
        script = codehash.of_file(Path("stages", f"{stage}.py"))
        code = [codehash.of(f"bakeoff.stages.{name}") for name in (stage, "entry")]
        found[layout.probed("code", stage)] = files.digest(code, script)
    for path, fingerprint in found.items():
        files.write_json(path, fingerprint)
    # score depends on this folder even when no model is tested, and DVC warns of an empty one.
    files.write(layout.SPEED / "README", "The speed stage writes a file here for each model.\n")
    files.write_json(layout.invocation(), began)
