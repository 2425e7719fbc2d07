"""errors."""

import csv
import io
from argparse import Namespace
from pathlib import Path

from bakeoff import files
from bakeoff.errors import ConfigError, DataError
from bakeoff.project import git
from bakeoff.store import merge, mistakes, runs
from bakeoff.text import spreadsheet_cell


def errors(arguments: Namespace) -> None:
    out = Path(arguments.out).resolve()
    if any((parent / "results.jsonl").exists() for parent in out.parents):
        raise ConfigError("This file holds source text, so it cannot go into a results folder.")
    start = ",".join(mistakes.HEADER).encode("utf-8-sig")  # Excel needs the mark to read UTF-8
    if out.exists() and not out.read_bytes().startswith(start):
        raise ConfigError(f"{out} exists and is no list of errors; choose another --out.")
    path = runs.resolve(arguments.run)
    if not (results := merge.load(path)).rows:
        raise DataError(f"{path} has no results; run the bake-off again.")
    lines = mistakes.table(results)
    csv.writer(text := io.StringIO()).writerows(map(spreadsheet_cell, line) for line in lines)
    files.write(out, text.getvalue().encode("utf-8-sig"))
    git.exclude(out)
    asked = len({row.example_id for row in results.rows})
    print(f"{len(lines) - 1:,} of {asked:,} rows were missed at least once: {out}")
