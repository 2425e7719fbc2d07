"""One way to reach a model, whether we serve it or someone else does."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from bakeoff.config import Model
from bakeoff.servers import engine, identity, keys
from bakeoff.servers.client import Client


@dataclass(frozen=True)
class Served:
    model: Model
    client: Client
    pid: int | None = None  # of the embedded engine


@contextmanager
def serve(
    model: Model,
    slots: int = 1,
    *,
    policy: str = "bust-prefix",
    verbose: bool = False,
    yielding: bool = True,
) -> Iterator[Served]:
    if model.embedded:
        running = engine.running(model, slots, policy=policy, verbose=verbose, yielding=yielding)
        with running as (client, pid):
            yield Served(model, client, pid)
    else:
        with keys.among(keys.claims([model])), identity.connect(model) as client:
            yield Served(model, client)
