"""export and decide."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bakeoff import files
from bakeoff.data import tables
from bakeoff.deploy import Decider
from bakeoff.errors import ConfigError, DataError


def export(arguments: Namespace) -> None:
    from bakeoff.deploy.export import winner
    from bakeoff.store import merge, runs

    out = Path(arguments.out)
    if out.exists() and b'"prompt_hash"' not in out.read_bytes():
        raise ConfigError(f"{out} exists and is no exported winner; choose another --out.")
    results = merge.load(runs.resolve(arguments.run))
    won = winner(results, arguments.task, arguments.model, arguments.readout)
    files.write_json(out, won)
    threshold = (
        f"From confidence {won.threshold:.4f}, answers are certified to be "
        f"{won.target_accuracy * 100:g}% right."
        if won.threshold is not None
        else "No confidence threshold could be certified, so no answer will clear one."
    )
    print(
        f"Wrote {out}: {won.model.name} ({won.checks.readout}, {won.cache_policy}) for "
        f"{won.task.name}, {won.accuracy:.1%} right; verdict: {won.verdict}.\n"
        f"Its probabilities are {'calibrated' if won.calibration else 'raw'}. {threshold}"
    )


def decide(arguments: Namespace) -> int:
    """Exits with 1 if any input got no answer."""
    # A misspelt file name must not be judged as if it were a text.
    named = [w for w in arguments.inputs if Path(w).suffix.lower() in tables.SUFFIXES]
    paths = [w for w in named if len(w.split()) == 1 or Path(w[:255]).is_file()] + arguments.table
    texts = [word for word in arguments.inputs if word not in paths] + arguments.text
    if missing := [path for path in paths if not Path(path).is_file()]:
        raise DataError(f"There is no file {missing[0]}; to judge that as a text, use --text.")
    if not texts and not paths:
        with files.decoding(Path("standard input")):
            texts = [sys.stdin.buffer.read().decode("utf-8-sig")]
    failed = False
    with Decider(arguments.winner) as decider:
        inputs: list[Iterator[tuple[dict[str, Any], Any]]] = [(({}, text) for text in texts)]
        for source in (*inputs, *(_rows(decider, Path(path)) for path in paths)):
            for where, row in source:
                answer = decider.decide(row)
                failed = failed or "error" in answer
                print(json.dumps(where | answer), flush=True)
    return int(failed)


def _rows(decider: Decider, path: Path) -> Iterator[tuple[dict[str, Any], dict[str, str]]]:
    task, columns = decider.winner.task, decider.columns
    if task.id and tables.has_columns(path, [*columns, task.id], task.encoding):
        columns = [*columns, task.id]
    for number, cells in tables.read(path, columns, task.encoding):
        row = dict(zip(columns, cells, strict=True))
        yield {"row": number} | ({"id": row[task.id]} if task.id in row else {}), row
