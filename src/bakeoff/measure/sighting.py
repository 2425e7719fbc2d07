"""The identity of a model now. One that cannot be asked keeps the identity that it last had."""

from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from bakeoff import files
from bakeoff.config import Model
from bakeoff.errors import DataError, Refused, ServerFault, SetupError
from bakeoff.measure import interrupt
from bakeoff.records import Identity, Record
from bakeoff.servers import engine, identity, keys, replies
from bakeoff.servers.client import Client
from bakeoff.servers.identity import Absent, Survey, without_replies


@dataclass(frozen=True)
class Sighting:
    identity: Identity | None  # None: never seen
    absent: Absent | None  # if set, the identity is a remembered one, and good only for replay
    # Whether what was journalled under this identity before it had `replies` is its own.
    inherits: bool = True

    def settled(self, model: Model) -> "Sighting":
        """The final identity of a model that is about to be measured. It may load the model."""
        if model.embedded or self.absent:
            return self
        with identity.connect(model, Survey) as client:
            return _look(client, model, may_load=True)


class History(Record, frozen=True, kw_only=True):
    """Every identity that a served model has had."""

    seen: list[Identity] = []  # the latest first
    # The one from before replies were kept. The first replies that are heard are taken for its own.
    heir: Identity | None = None


def sight(model: Model) -> Sighting:
    return sight_all([model])[model.name]


def sight_all(models: Iterable[Model]) -> dict[str, Sighting]:
    """By name. Each server is read once, and no model is loaded."""
    models = list(models)
    found = {}
    clients: dict[object, Client] = {}
    with keys.among(keys.claims(models)), ExitStack() as stack:
        for model in models:
            if model.embedded:
                found[model.name] = Sighting(engine.identity(model), None)
                continue
            if model.server not in clients:
                clients[model.server] = stack.enter_context(identity.connect(model, Survey))
            found[model.name] = _look(clients[model.server], model, may_load=False)
    return found


def _look(client: Client, model: Model, *, may_load: bool) -> Sighting:
    history = _remembered(model)
    found = identity.told(client, model)
    if isinstance(found, Identity):
        found = _with_replies(client, model, found, history, may_load)
    if isinstance(found, Absent):
        return _sighting(history.seen[0] if history.seen else None, found, history)
    heir = found if history.heir == without_replies(found) else history.heir
    earlier = [each for each in history.seen if each not in (found, without_replies(found))]
    if (latest := History(seen=[found, *earlier], heir=heir)) != history:
        files.write_json(_path(model), latest)
    return _sighting(found, None, latest)


def _sighting(found: Identity | None, absent: Absent | None, history: History) -> Sighting:
    return Sighting(found, absent, found is None or found.replies is None or found == history.heir)


def _with_replies(
    client: Client, model: Model, told: Identity, history: History, may_load: bool
) -> Identity | Absent:
    alike = [each for each in history.seen if without_replies(each) == told]
    latest = alike[0] if alike else told
    telling = not told.sees_swaps and latest.replies != []
    known = [each.replies for each in alike if each.replies]

    def ask() -> replies.Replies:
        return replies.ask(client, model, interrupt.pause)

    try:
        if telling and (may_load or identity.is_loaded(client, model)):
            return msgspec.structs.replace(told, replies=replies.recognise(ask, known))
        if may_load and not identity.is_loaded(client, model):
            ask()  # a cold load can take longer than a decision is given
    except Refused as error:  # with nothing to confirm, preflight can give the better reason
        return identity.absence(model, error) if known else latest
    except (ServerFault, SetupError) as error:
        return identity.absence(model, error)
    return latest


def _path(model: Model) -> Path:
    """`extra` may choose an adapter or a template, and so change the replies."""
    where = files.digest(model.server.kind, model.server.url, model.id, model.extra)[:16]
    return files.state_dir() / "identity" / f"{where}.json"


def _remembered(model: Model) -> History:
    """A damaged file is forgotten, since the server can tell it all again."""
    path = _path(model)
    where = files.digest(model.server.kind, model.server.url, model.id)[:16]
    with suppress(DataError, OSError, UnicodeError):
        if path.exists():
            return files.read_json(path, History)
        only = files.read_json(path.with_stem(where), Identity)  # as 0.1.0 kept it
        return History(seen=[only], heir=only)
    return History()
