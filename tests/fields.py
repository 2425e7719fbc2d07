"""Made-up results, with the manifest that a real run would have."""

from helpers import synthetic
from msgspec.structs import replace

from bakeoff.records import Setup

KINDS = {"tfidf": "tfidf", "minilm": "embedding"}


def field(accuracies, rows=300, *, config=(), task=(), manifest=(), **options):
    """Results of these models, by accuracy, the fastest first."""
    results = synthetic(list(accuracies.values()), rows, **options)
    names = {f"m{n}": name for n, name in enumerate(accuracies)}
    facts = {"question": "Which?", "training_rows": 5000, "judgeable_rows": rows, **dict(task)}
    described = replace(
        results.manifest,
        config={"models": list(accuracies), "learn": True, **dict(config)},
        tasks={name: replace(info, **facts) for name, info in results.manifest.tasks.items()},
        setups=[setup(name, kind=KINDS.get(name, "chat")) for name in accuracies],
        **dict(manifest),
    )
    renamed = [replace(row, model=names[row.model]) for row in results.rows]
    return replace(results, manifest=described, rows=renamed)


def setup(model, **fields):
    return Setup(model=model, readout="json", cache_policy="bust-prefix", **fields)
