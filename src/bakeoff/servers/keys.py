"""Which server a key was given for.

A variable belongs to the addresses that it is named for, by `key_env` or `--key-env`. One that is
named for none belongs to the only server that wants a key, if there is just one.
"""

import functools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from bakeoff import catalog
from bakeoff.config import KEY_ENV, Model
from bakeoff.errors import BakeoffError, ServerFault
from bakeoff.servers.client import Client, origin
from bakeoff.servers.faults import Locked, TimedOut, Unreachable

# Some servers guard only their listing, and some only their work. An empty request starts none.
_KNOCKS = (("/v1/models", None), ("/v1/chat/completions", b"{}"))


@dataclass(frozen=True)
class Claim:
    """A server that would get the key in `variable`."""

    variable: str
    address: str
    named: bool  # whether the user has said so


_in_use: list[Claim] = []


def claim(url: str, variable: str, *, named: bool) -> Claim:
    return Claim(variable, origin(url).replace("://localhost:", "://127.0.0.1:"), named)


def claims(models: Iterable[Model]) -> list[Claim]:
    """Those of `models`, which need no file, as an exported winner has none."""
    servers = [model.server for model in models]
    return [claim(each.url, each.key_env, named=False) for each in servers if each.url]


@contextmanager
def among(others: Iterable[Claim]) -> Iterator[None]:
    """Count these servers beside the project's own, while the block runs."""
    added = list(others)
    _in_use.extend(added)
    try:
        yield
    finally:
        for each in added:
            _in_use.remove(each)


def permit(url: str, variable: str) -> None:
    """Raise unless the key in `variable` was given for the server at `url`."""
    _settle(claim(url, variable, named=False), Path.cwd())


@functools.cache  # a server that has been found to own a key stays so, whatever others then do
def _settle(asker: Claim, project: Path) -> None:
    variable = asker.variable
    known = [each for each in (*_in_use, *of_project()) if each.variable == variable]
    owners = sorted({each.address for each in known if each.named})
    if asker.address in owners:
        return
    others = sorted({each.address for each in known} - {asker.address})
    if rivals := owners or [address for address in others if _may_want_key(address)]:
        raise Locked(
            f"{asker.address} wants a key, and was not sent the one in {variable}, which "
            f"{'is' if owners else 'may be'} for {', '.join(rivals)}; name the variable that holds "
            "its own (it may be that one) with `key_env` in the model's file, or with --key-env."
        )


def of_project() -> list[Claim]:
    """The claims of the models that the user has added or chosen, if this is a project."""
    chosen: list[object] = []
    with suppress(BakeoffError, OSError):
        params = catalog.read_yaml(catalog.PARAMS)
        for listed in (params.get("models"), params.get("speed_models")):
            chosen += listed if isinstance(listed, list) else [listed]
    found = []
    for name in catalog.names("model"):
        with suppress(BakeoffError):  # a broken file is reported when its model is run
            own, server = (
                catalog.read_yaml(catalog.path_of("model", name)),
                catalog.model(name).server,
            )
            # A variable that a server's file names is for that file's address.
            named = "key_env" in own or (server.key_env != KEY_ENV and "url" not in own)
            if server.url and (named or "url" in own or name in chosen):
                found.append(claim(server.url, server.key_env, named=named))
    return found


def _may_want_key(address: str) -> bool:
    with Client(address) as client:
        for path, content in _KNOCKS:
            try:
                client.send(path, content, timeout_s=5)
            except (Locked, Unreachable, TimedOut):
                return True
            except ServerFault as fault:
                if (fault.status or 0) > 501:  # something in front of it has answered
                    return True
            except BakeoffError:
                continue
    return False
