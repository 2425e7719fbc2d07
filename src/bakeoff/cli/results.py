"""report, gate and runs."""

from argparse import Namespace
from pathlib import Path

from bakeoff import files
from bakeoff.errors import BakeoffError, DataError
from bakeoff.records import Row
from bakeoff.report import pages, terminal
from bakeoff.report.blocks import Table, percent
from bakeoff.scoring import gate as gating
from bakeoff.scoring.summary import Summary
from bakeoff.stages import score
from bakeoff.store import folder, localjev, merge, runs
from bakeoff.text import printable


def report(arguments: Namespace) -> None:
    sources = list(dict.fromkeys(runs.resolve(name).resolve() for name in arguments.folders))
    results = merge.merge([merge.load(source) for source in sources])
    if not results.rows:
        raise DataError("There are no results to score.")
    derived = sources[0] / "bakeoff" if len(sources) == 1 and localjev.wrote(sources[0]) else None
    default = derived or (sources[0] if len(sources) == 1 else runs.new_path())
    out = Path(arguments.out).resolve() if arguments.out else default
    if [out] != sources or derived:
        if out != derived and _would_lose_rows(out, results.rows):
            raise DataError(f"{out} holds other results; choose another --out.")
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


def gate(arguments: Namespace) -> int:
    old, new = (merge.load(runs.resolve(name)) for name in (arguments.old, arguments.new))
    findings = gating.compare(
        old,
        new,
        old_model=arguments.old_model,
        new_model=arguments.new_model,
        max_slowdown=arguments.max_slowdown,
    )
    for found in findings:
        name = str(found.new) if found.old == found.new else f"{found.new} against {found.old}"
        reach = f"{found.smallest_drop * 100:.1f} points" if found.smallest_drop else "none"
        lines = [
            f"{'REGRESSION' if found.worse or found.slower else 'ok'}: {name}",
            f"  accuracy {percent(found.old_accuracy)} -> {percent(found.new_accuracy)} on "
            f"{found.rows:,} paired rows, p = {found.p_value:.3g}",
            f"  smallest drop that would be caught four times in five: {reach}",
        ]
        if found.slowdown is not None:
            lines.append(
                f"  time x{found.slowdown:.2f} against a bound of x{arguments.max_slowdown:g}, "
                f"p = {found.slowdown_p_value:.3g}"
            )
        print(printable("\n".join(lines)))
    compared = {candidate for found in findings for candidate in (found.old, found.new)}
    if left := {row.candidate for row in (*old.rows, *new.rows)} - compared:
        print(printable(f"Not compared: {', '.join(sorted(map(str, left)))}"))
    return int(any(found.worse or found.slower for found in findings))


def list_runs(_: Namespace) -> None:
    if not (kept := runs.kept()):
        print("No runs yet.")
        return
    aliases = dict(zip(reversed(kept), ("latest", "previous"), strict=False))
    rows = [[path.name, aliases.get(path, ""), *_about(path)] for path in kept]
    print(terminal.grid(Table(["Run", "", "State", "Models", "Verdict"], rows, text_columns=5)))


def _about(path: Path) -> list[str]:
    try:
        manifest = folder.read_manifest(path)
        summary = files.read_json(path / "summary.json", Summary)
    except (BakeoffError, OSError):
        return ["unreadable", "", ""]
    verdict = summary.verdicts[0]
    return [
        "partial" if manifest.partial else "pilot" if manifest.limit else "complete",
        ", ".join(dict.fromkeys(cell.model for cell in summary.cells)),
        f"{verdict.status} {verdict.model or ''}{' (demonstration data)' * bool(summary.notice)}",
    ]
