"""report."""

from argparse import Namespace
from pathlib import Path

from bakeoff import files
from bakeoff.console import say
from bakeoff.errors import DataError
from bakeoff.records import Row
from bakeoff.report import pages, terminal
from bakeoff.stages import score
from bakeoff.store import folder, localjev, merge, runs


def report(arguments: Namespace) -> None:
    sources = list(dict.fromkeys(runs.resolve(name).resolve() for name in arguments.folders))
    results = merge.merge([merge.load(source) for source in sources])
    if not results.rows:
        raise DataError("There are no results to score.")
    derived = sources[0] / "bakeoff" if len(sources) == 1 and localjev.wrote(sources[0]) else None
    default = derived or (sources[0] if len(sources) == 1 else runs.new_path())
    out = Path(arguments.out).resolve() if arguments.out else default
    in_place = [out] == sources
    if out != derived and (derived or not in_place) and _would_lose_rows(out, results.rows):
        raise DataError(f"{out} holds other results; choose another --out.")
    if copy := folder.keep_earlier_format(out):
        say(f"The figures and reports of the earlier bakeoff are kept in {copy}.")
    if not in_place:
        folder.write(out, results)
    summary = score.write_scores(out, results)
    pages.write(out, summary, results.manifest, results.warmups)
    print(terminal.render(summary, results.manifest))
    print(f"\nWritten to {out}")


def _would_lose_rows(out: Path, new: list[Row]) -> bool:
    if not (out / "results.jsonl").exists():
        return False
    if localjev.wrote(out):
        return True
    return not set(map(files.digest, folder.read(out).rows)) <= set(map(files.digest, new))
