"""Download and verify the pinned data and weights."""

from bakeoff import files
from bakeoff.config import Pin
from bakeoff.data import hub
from bakeoff.plan import Plan
from bakeoff.servers import encoder, weights
from bakeoff.stages import layout


def run(plan: Plan) -> None:
    pins = [source.file for source in plan.sources if isinstance(source.file, Pin)]
    for pin in pins:
        hub.fetch(pin, "dataset")
    for model in plan.models.values():
        if model.checkpoint or isinstance(model.gguf, Pin):
            weights.verified(model)
        elif model.onnx:
            encoder.fetch(model)
    layout.check_params()
    files.write_json(layout.FETCHED, pins)
