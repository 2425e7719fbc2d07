"""export, decide and serve."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from bakeoff import files
from bakeoff.data import tables
from bakeoff.deploy import Decider, inputs, privacy, winner
from bakeoff.deploy.answers import typed
from bakeoff.deploy.table import Decided, Sheet, renamed_columns
from bakeoff.errors import ConfigError, DataError
from bakeoff.project import git
from bakeoff.text import printable

MAX_INPUT_BYTES = 16 * 2**20


def export(arguments: Namespace) -> None:
    from bakeoff.deploy.export import winner as choose
    from bakeoff.report.blocks import cutoff, goal
    from bakeoff.report.verdicts import automated
    from bakeoff.store import merge, runs

    out = Path(arguments.out)
    if out.exists() and not winner.is_winner(out):
        raise ConfigError(f"{out} exists and is no exported winner; choose another --out.")
    results = merge.load(runs.resolve(arguments.run))
    wanted = (arguments.task, arguments.model, arguments.readout, arguments.variant)
    won, cell = choose(results, *wanted)
    tracked = won.holds_text and privacy.git_tracks(out)
    if won.holds_text:
        privacy.keep_out_of_results(out)
    if tracked and not (out.exists() and winner.load(out).holds_text):
        raise ConfigError(
            f"This winner holds words of your rows, and git tracks {out}; choose another --out, "
            "or untrack it with `git rm --cached`."
        )
    winner.save(out, won)
    low, high = cell.interval
    lines = [
        f"Wrote {out}: {cell.candidate} for {cell.task}; verdict: {won.verdict}.",
        f"On {cell.total:,} unseen rows it was right {won.accuracy:.1%} of the time "
        f"({low:.1%} to {high:.1%}){', counting each row at its cost' if cell.costs else ''}.",
    ]
    if cell.background_words:
        lines.append(f"Those rows had {cell.background_words:,} words of background around them.")
    target = f"{goal(won.target_accuracy)} right{' by cost' if cell.costs else ''}"
    if won.threshold is None:
        lines.append(
            f"No share of rows could be certified as {target}, so no answer will clear "
            "the threshold."
        )
    else:
        lines.append(
            f"It can automate {automated(cell)}: answers with a probability of "
            f"{cutoff(won.threshold)} or more are certified to be {target}."
        )
    if won.holds_text:
        git.exclude(out)
        in_git = "Git tracks it, as before" if tracked else "An existing git repository ignores it"
        lines.append(
            "It holds words of your rows, or what gives them away, so share it only as you would "
            f"the table. {in_git}."
        )
    print(printable("\n".join(lines)))


def decide(arguments: Namespace) -> int:
    """Exits with 1 if any input got no answer."""
    texts, paths = inputs.texts_and_tables(arguments.inputs)
    texts += arguments.text
    paths += map(Path, arguments.table)
    if arguments.out and (texts or len(paths) != 1):
        raise ConfigError("--out writes one table with its answers; give one table and no text.")
    if (arguments.column or arguments.encoding) and not paths:
        raise ConfigError("--column and --encoding describe a table; name one.")
    won = winner.load(Path(arguments.winner))
    renamed = renamed_columns(won.task, arguments.column)
    sheets = [Sheet.of(p, won.task, renamed, arguments.encoding or tables.UTF8) for p in paths]
    if arguments.out:
        return _write(Path(arguments.out), sheets[0], won, arguments.in_flight)
    if not texts and not paths:
        texts = [_standard_input()]
    with Decider(won, in_flight=arguments.in_flight) as decider:
        failed = _print([decider.decide_many(texts)])
        for sheet in sheets:
            batches = (sheet.decided if sys.stdout.isatty() else sheet.with_progress)(decider)
            failed += _print([_line(won, row) for row in batch] for batch in batches)
    return int(failed > 0)


def serve(arguments: Namespace) -> None:
    from bakeoff.deploy.listen import listen

    paths = [Path(name) for name in arguments.winners]
    listen(paths, arguments.host, arguments.port, arguments.in_flight)


def _write(out: Path, sheet: Sheet, won: winner.Winner, in_flight: int | None) -> int:
    from bakeoff.deploy import labelled

    labelled.check_place(out, sheet.path)
    with Decider(won, in_flight=in_flight) as decider:
        tally = labelled.write(out, sheet, decider)
    failures = f" {tally.failed:,} got no answer, and say why." if tally.failed else ""
    counts = f"{tally.rows:,} rows, of which {tally.cleared:,} clear the threshold."
    print(printable(f"Wrote {out}: {counts}{failures}"))
    return int(tally.failed > 0)


def _line(won: winner.Winner, row: Decided) -> dict[str, Any]:
    own_id = {} if row.own_id is None else {"id": row.own_id}
    return {"row": row.number, **own_id, **typed(won, row.answer)}


def _print(batches: Iterable[list[dict[str, Any]]]) -> int:
    """Returns how many had no answer."""
    out = sys.stdout  # a live display of progress takes that name over
    failed = 0
    for batch in batches:
        out.writelines(f"{json.dumps(answer)}\n" for answer in batch)
        out.flush()
        failed += sum("error" in answer for answer in batch)
    return failed


def _standard_input() -> str:
    if len(content := sys.stdin.buffer.read(MAX_INPUT_BYTES + 1)) > MAX_INPUT_BYTES:
        raise DataError(
            f"Standard input is one text, of at most {MAX_INPUT_BYTES // 2**20} MiB; "
            "give a table by its file name."
        )
    with files.decoding(Path("standard input")):
        return content.decode("utf-8-sig")
