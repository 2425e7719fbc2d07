"""export and decide."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bakeoff import files
from bakeoff.data import tables
from bakeoff.deploy import Decider, winner
from bakeoff.errors import ConfigError, DataError
from bakeoff.text import printable


def export(arguments: Namespace) -> None:
    from bakeoff.deploy.export import winner as choose
    from bakeoff.project import git
    from bakeoff.store import merge, runs

    out = Path(arguments.out)
    if out.exists() and not winner.is_winner(out):
        raise ConfigError(f"{out} exists and is no exported winner; choose another --out.")
    results = merge.load(runs.resolve(arguments.run))
    wanted = (arguments.task, arguments.model, arguments.readout, arguments.variant)
    won, cell = choose(results, *wanted)
    winner.save(out, won)
    low, high = cell.interval
    lines = [
        f"Wrote {out}: {cell.candidate} for {cell.task}; verdict: {won.verdict}.",
        f"On {cell.total:,} unseen rows it was right {won.accuracy:.1%} of the time "
        f"({low:.1%} to {high:.1%}){', counting each row at its cost' if cell.costs else ''}.",
    ]
    if cell.background_words:
        lines.append(f"Those rows had {cell.background_words:,} words of background around them.")
    target = f"{won.target_accuracy * 100:g}%"
    if won.threshold is None:
        lines.append(
            f"No share of rows could be certified as {target} right, so no answer will clear "
            "the threshold."
        )
    else:
        lines.append(
            f"It can automate {won.automated:.0%} of rows: answers with a probability of "
            f"{won.threshold:.4f} or more are certified to be {target} right."
        )
    if won.holds_text:
        git.exclude(out)
        lines.append(
            "It holds words of your rows, or what gives them away, so share it only as you would "
            "the table. Git will not add it unless forced."
        )
    print(printable("\n".join(lines)))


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
    if task.id and tables.has_columns(path, [*columns, task.id], tables.UTF8):
        columns = [*columns, task.id]
    for number, cells in tables.read(path, columns, tables.UTF8):
        row = dict(zip(columns, cells, strict=True))
        yield {"row": number} | ({"id": row[task.id]} if task.id in row else {}), row
