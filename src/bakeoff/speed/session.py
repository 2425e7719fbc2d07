"""One model's speed test, resumable by scenario where there is a journal."""

import re
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import msgspec

from bakeoff import files
from bakeoff.config import EngineSettings, Model
from bakeoff.errors import ServerFault, SetupError
from bakeoff.measure import interrupt, locks, machine, power
from bakeoff.measure.journal import Journal
from bakeoff.measure.sighting import Sighting
from bakeoff.servers import identity
from bakeoff.servers.dialects import dialect
from bakeoff.servers.serving import Served, serve
from bakeoff.speed import document, quick, score
from bakeoff.speed.runner import Runner
from bakeoff.speed.score import Timing

Watcher = Callable[[str, list[Timing]], None]
# Change this when a request or its timing changes, so that earlier timings are not reused.
REVISION = "af2985d44bbbdae1c4bff70de72e6431ae74fab46cc048091d40532b546f9b8d"


def _require_text(model: Model) -> None:
    if model.kind != "chat" or not dialect(model.server.kind).chat:
        raise SetupError(
            f"{model.name} generates no text, so it has no speed test; `bakeoff run` times its "
            "decisions."
        )


def with_test_settings(model: Model, **overrides: Any) -> Model:
    """LocalScore's engine settings, on the model's own device."""
    _require_text(model)
    own = model.engine
    fixed = EngineSettings(
        context=score.WINDOW + 256,
        batch=2048,
        micro_batch=512,
        flash_attention=False,
        threads=own.threads,
        gpu=own.gpu,
        gpu_index=own.gpu_index,
    )
    return msgspec.structs.replace(model, engine=msgspec.structs.replace(fixed, **overrides))


def measure(
    model: Model,
    sighting: Sighting,
    *,
    estimate: bool,
    reps: int,
    watch: Watcher,
    journal: Journal | None = None,
    trial: int = 1,
    verbose: bool = False,
) -> document.Document:
    """A fault ends the test; the document then has the scenarios before it, and no score."""
    scenarios = quick.PROBES if estimate else score.SCENARIOS
    setup = _key(model, sighting, trial, estimate)
    if journal and not journal.get(f"speed:{setup}:{score.name(scenarios[-1])}:{reps - 1}", Timing):
        sighting = sighting.settled(model)
        setup = _key(model, sighting, trial, estimate)
    facts = (journal.get(f"speed:{setup}", dict[str, Any]) if journal else None) or {}
    done: dict[tuple[int, int], list[Timing]] = {}
    runner, failure = None, None
    with ExitStack() as stack:
        try:
            for lengths in scenarios:
                runs = []
                for rep in range(reps):
                    key = f"speed:{setup}:{score.name(lengths)}:{rep}"
                    if not (timing := journal.get(key, Timing) if journal else None):
                        interrupt.check()
                        if not runner:
                            runner, facts = _start(stack, model, sighting, estimate, verbose)
                        timing = runner.run(*lengths)
                        if journal:
                            journal.put(f"speed:{setup}", facts)
                            journal.put(key, timing)
                    runs.append(timing)
                    watch(score.name(lengths), runs)
                done[lengths] = runs
        except ServerFault as fault:
            failure = str(fault)
    short = any(run.n_gen < 0.9 * n_gen for (_, n_gen), runs in done.items() for run in runs)
    if estimate:
        rounds = [] if failure else list(zip(*done.values(), strict=True))
        done = {s: [quick.estimate(r, *s) for r in rounds] for s in score.SCENARIOS if rounds}
    assert sighting.identity
    facts = facts | {"short_replies": short}
    return document.build(model, sighting.identity, facts, done, quick=estimate, failure=failure)


def _key(model: Model, sighting: Sighting, trial: int, estimate: bool) -> str:
    """What is asked, of what and where. Each timing's own key adds its lengths."""
    seen = msgspec.to_builtins(sighting.identity)
    if seen and sighting.inherits:
        del seen["replies"]
    where = machine.name(model)
    return files.digest(seen, model.server.url, model.extra, where, trial, estimate, REVISION)


def _start(
    stack: ExitStack, model: Model, sighting: Sighting, estimate: bool, verbose: bool
) -> tuple[Runner, dict[str, Any]]:
    row = dialect(model.server.kind)
    if sighting.absent or not sighting.identity:
        raise SetupError(f"{sighting.absent.reason if sighting.absent else model.name}.")
    stack.enter_context(locks.machine(f"testing the speed of {model.name}"))
    served = stack.enter_context(serve(model, verbose=verbose, yielding=False))
    meter = stack.enter_context(power.meter(model))
    runner = Runner(served, meter)
    runner.run(*(quick.WARM_UP if estimate else score.WARM_UP))
    window = identity.loaded_window(served.client, model) or sighting.identity.context_window
    if window and window < score.WINDOW:
        raise SetupError(
            f"The speed test needs a context window of {score.WINDOW:,} tokens and {model.name} "
            f"has {window:,}; {row.window}."
        )
    facts = _facts(served, sighting.identity.server_version)
    return runner, facts | {"power_sources": meter.sources}


def _facts(served: Served, version: str | None) -> dict[str, Any]:
    told = identity.loaded_facts(served.client, served.model)
    build = re.fullmatch(r"b(\d+)-(\w+)", version or "")  # as llama-server gives it
    return told | ({"build": int(build[1]), "commit": build[2]} if build else {})
