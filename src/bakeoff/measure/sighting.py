"""A model that is not being served keeps the identity that it last had."""

from dataclasses import dataclass

from bakeoff import files
from bakeoff.config import Model
from bakeoff.records import Identity
from bakeoff.servers.identity import Absent, identify


@dataclass(frozen=True)
class Sighting:
    identity: Identity | None  # None: never seen
    absent: Absent | None  # if set, the identity is a remembered one, and good only for replay


def sight(model: Model) -> Sighting:
    found = identify(model)
    if model.embedded and isinstance(found, Identity):
        return Sighting(found, None)
    where = files.digest(model.server.kind, model.server.url, model.id)[:16]
    path = files.state_dir() / "identity" / f"{where}.json"
    known = files.read_json(path, Identity) if path.is_file() else None
    if isinstance(found, Absent):
        return Sighting(known, found)
    if found != known:
        files.write_json(path, found)
    return Sighting(found, None)
