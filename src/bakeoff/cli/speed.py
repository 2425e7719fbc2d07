"""speed and leaderboard."""

import os
import sys
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bakeoff import catalog, files, text
from bakeoff.config import KEY_ENV, Model, Server
from bakeoff.console import say
from bakeoff.errors import ConfigError, ServerFault, SetupError
from bakeoff.measure.sighting import Sighting
from bakeoff.project import models
from bakeoff.report import terminal
from bakeoff.report.blocks import Table, fixed, table
from bakeoff.servers import engine, identity, keys
from bakeoff.servers.client import origin
from bakeoff.servers.dialects import dialect
from bakeoff.speed import document, live, session, submit
from bakeoff.speed.document import Document

_ENGINE_FLAGS = ("gpu", "gpu_index", "threads", "batch", "micro_batch", "flash_attention")


def speed(arguments: Namespace) -> None:
    if arguments.list_gpus:
        found = [f"{gpu.index}: {gpu.name} ({gpu.memory_gb} GB)" for gpu in engine.gpus()]
        print("\n".join(found) or "The embedded engine sees no GPU.")
        return
    site = None if arguments.no_send_results else _site(arguments)
    url, variable = arguments.url, arguments.key_env
    with keys.among([keys.claim(url, variable, named=True)] if url and variable else []):
        _test(arguments, _model(arguments), site)


def _test(arguments: Namespace, model: Model, site: str | None) -> None:
    seen = identity.identify(model)
    if isinstance(seen, identity.Absent):
        raise SetupError(f"{seen.reason}.")
    result = session.measure(
        model,
        Sighting(seen, None),
        estimate=arguments.quick,
        reps=arguments.reps,
        watch=live.table(model.name, estimate=arguments.quick),
        verbose=arguments.verbose,
    )
    if arguments.accelerator and not model.embedded:
        result["accelerator_info"] = document.named_accelerator(arguments.accelerator)
    print(_formatted(result, arguments.output), end="", flush=True)
    if arguments.output in ("csv", "json"):
        say(live.score_line(result))
    if failure := result["bakeoff"]["failure"]:
        raise ServerFault(failure)
    if site:
        _submit(site, submit.payload(result), agreed=arguments.send_results)


def leaderboard(arguments: Namespace) -> None:
    from bakeoff.report.leaderboard import page
    from bakeoff.speed import imported

    files.write(Path(arguments.out), page([imported.read(Path(name)) for name in arguments.files]))
    print(f"Wrote {arguments.out}.")


def _site(arguments: Namespace) -> str | None:
    """Checked before the test, which takes minutes."""
    site: str | None = arguments.submit_url or os.environ.get("BAKEOFF_SUBMIT_URL")
    if arguments.send_results and not site:
        raise ConfigError("-y needs --submit-url or BAKEOFF_SUBMIT_URL; there is no default site.")
    if arguments.quick and (arguments.send_results or arguments.submit_url):
        raise ConfigError("An estimate cannot be submitted; leave out --quick.")
    return origin(site) if site and not arguments.quick else None


def _model(arguments: Namespace) -> Model:
    name = arguments.model or arguments.file
    settings = {
        key: value for key in _ENGINE_FLAGS if (value := getattr(arguments, key)) is not None
    }
    if bool(name) == bool(arguments.url):
        raise ConfigError("Give either a GGUF file or model's name, or --url and --id.")
    if arguments.url:
        if arguments.server:
            dialect(arguments.server)
        found = models.served(arguments.url, arguments.id, None, arguments.key_env)
        key_env = arguments.key_env or KEY_ENV
        server = Server(arguments.server or found["server"], found["url"], key_env)
        model = Model(identity.public_name(found["id"]), server, found["id"])
    elif name in catalog.names("model"):
        model = catalog.model(name)
    else:
        model = Model(Path(name).stem, Server("embedded"), gguf=models.gguf(name))
    if settings and not model.embedded:
        raise ConfigError("A server's device and batch sizes are set where it starts, not here.")
    return session.with_test_settings(model, **settings)


def _formatted(result: Document, output: str) -> str:
    if output == "json":
        return files.pretty(result).decode()
    if output == "csv":
        return document.as_csv(result)
    grid = _table(result)
    if output == "console":
        return f"{terminal.grid(grid)}\n\n{live.score_line(result)}\n"
    rows = [grid.headers, ["---", *["--:"] * (len(grid.headers) - 1)], *grid.rows]
    lines = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    return f"{lines}\n{text.markdown(live.score_line(result))}\n"


def _table(result: Document) -> Table:
    def with_spread(mean: str, spread: str) -> Callable[[dict[str, Any]], str]:
        return lambda r: " ± ".join(
            fixed(r[key], 1) for key in (mean, spread) if r[key] is not None
        )

    return table(
        result["results"],
        [
            ("Test", lambda r: r["name"]),
            ("Tokens", lambda r: f"{r['n_prompt']}+{r['n_gen']}"),
            ("Time, ms", with_spread("avg_time_ms", "stddev_time_ms")),
            ("Prompt t/s", with_spread("prompt_tps", "prompt_tps_stddev")),
            ("Gen t/s", with_spread("gen_tps", "gen_tps_stddev")),
            ("First token, ms", with_spread("ttft_ms", "ttft_stddev_ms")),
            ("Watts", lambda r: fixed(r["power_watts"], 1)),
            ("Gen t/s/W", lambda r: fixed(r["gen_tps_watt"], 2)),
        ],
    )


def _submit(site: str, payload: Document, *, agreed: bool) -> None:
    if not agreed and not sys.stdin.isatty():
        say("Not submitted: there is no terminal to ask in. -y gives consent.")
        return
    say(f"This is what would be sent to {site}:\n{files.pretty(payload).decode()}")
    if not agreed:
        say("Send it? It may become public. [y/N]")
        agreed = sys.stdin.readline().strip().lower() in ("y", "yes")
    say(f"Result: {submit.send(site, payload)}" if agreed else "Not submitted.")
