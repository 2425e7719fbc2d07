"""Where a report's figures came from."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from bakeoff.records import Setup, Warmup
from bakeoff.report.blocks import Section, Table, duration, fixed, table
from bakeoff.report.run import Run


def section(run: Run, warmups: Sequence[Warmup]) -> Section:
    summary, manifest = run.summary, run.manifest

    def days(setup: Setup) -> str | None:
        own = [o for o in summary.overall if (o.model, o.machine) == (setup.model, setup.machine)]
        found = sorted({day for key in own for day in key.measured or ()})
        return " to ".join(dict.fromkeys([found[0], found[-1]])) if found else None

    def window(setup: Setup) -> str:
        sizes = (part.context_window for part in (setup.checks, setup.identity) if part)
        return fixed(next(filter(None, sizes), None), 0)

    def told(field: str, length: int = 80) -> Callable[[Setup], str | None]:
        return lambda setup: (getattr(setup.identity, field, None) or "")[:length] or None

    first_warmups = {warmup.model: warmup.answer.elapsed_ms for warmup in reversed(warmups)}
    measured = [s for s in manifest.setups if s.identity and not s.impossible]
    latest: Iterable[Any] = {(setup.model, setup.machine): setup for setup in measured}.values()
    models = table(
        latest,
        [
            ("Model", lambda s: s.model),
            ("Id", told("id")),
            ("Server", told("server")),
            ("Version", told("server_version")),
            (
                "Quantisation",
                lambda s: s.identity.quantization or (s.checks and s.checks.quantization),
            ),
            ("Weights", told("weights", 12)),
            ("Window", window),
            ("First warm-up", lambda s: duration(first_warmups.get(s.model))),
            ("Energy from", lambda s: ", ".join(s.checks.power_sources) if s.checks else None),
            ("Measured", days),
        ],
        text_columns=3,
    )
    facts = {
        "Created": manifest.created,
        "Git commit": manifest.git_commit,
        **{f"Machine {name}": _pairs(facts) for name, facts in manifest.machines.items()},
        **{f"Data of {name}": _pairs(task.source) for name, task in manifest.tasks.items()},
        "Background": _pairs(manifest.background),
        "Settings": _pairs(manifest.config),
        "Versions": _pairs(manifest.versions),
    }
    about = Table(["What", "Value"], [[key, value] for key, value in facts.items() if value], 2)
    return Section("Provenance", [models, about])


def _pairs(values: dict[str, Any]) -> str:
    def show(value: Any) -> str:
        if isinstance(value, dict):
            return f"({_pairs(value)})"
        return ", ".join(map(str, value)) if isinstance(value, list) else str(value)

    return "; ".join(
        f"{key} {show(value)}" for key, value in values.items() if value not in (None, [])
    )
