"""What stands behind a model, wherever it runs."""

from collections.abc import Collection

from bakeoff.candidates import tfidf
from bakeoff.config import Model
from bakeoff.measure import sighting
from bakeoff.measure.sighting import Sighting
from bakeoff.servers import encoder


def sight_all(models: Collection[Model]) -> dict[str, Sighting]:
    """By name. A cascade is only its members, and has no entry."""
    found = sighting.sight_all([m for m in models if m.on_engine or not m.embedded])
    for model in models:
        if model.tfidf:
            found[model.name] = Sighting(tfidf.identity(), None)
        elif model.onnx:
            found[model.name] = Sighting(encoder.identity(model), None)
    return found
