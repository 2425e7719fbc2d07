"""gate and baseline."""

from argparse import Namespace
from pathlib import Path

from bakeoff.errors import DataError, some
from bakeoff.records import Results
from bakeoff.report.blocks import percent
from bakeoff.scoring.gate import Finding, compare
from bakeoff.scoring.matching import Chosen
from bakeoff.store import baseline as baselines
from bakeoff.store import merge, runs
from bakeoff.text import printable


def baseline(arguments: Namespace) -> None:
    results = _whole_run(runs.resolve(arguments.run))
    baselines.write(out := Path(arguments.out), baselines.of(results))
    candidates = [str(each) for each in dict.fromkeys(row.candidate for row in results.rows)]
    print(printable(f"Wrote {out}: {len(results.rows):,} answers of {some(candidates, 5)}."))
    print("It holds no text. Commit it, and gate later runs against it.")


def gate(arguments: Namespace) -> int:
    old, new = _load([runs.resolve(name) for name in (arguments.old, arguments.new)])
    chosen = Chosen(
        old_model=arguments.old_model,
        new_model=arguments.new_model,
        old_variant=arguments.old_variant,
        new_variant=arguments.new_variant,
    )
    findings = compare(old, new, chosen, arguments.max_slowdown)
    for finding in findings:
        print(printable("\n".join(_lines(finding, arguments.max_slowdown))))
    compared = {candidate for found in findings for candidate in (found.old, found.new)}
    left = sorted(map(str, {row.candidate for row in (*old.rows, *new.rows)} - compared))
    left += [f"task {name}" for name in new.manifest.tasks if name not in old.manifest.tasks]
    if left:
        print(printable(f"Not compared: {', '.join(left)}"))
    return int(any(found.worse or found.slower for found in findings))


def _load(paths: list[Path]) -> list[Results]:
    """A run is paired with a baseline through the hashes that its own baseline would have."""
    if not any(path.is_file() for path in paths):
        return [_whole_run(path) for path in paths]
    found = (baselines.read(p) if p.is_file() else baselines.of(_whole_run(p)) for p in paths)
    return [baselines.as_results(each) for each in found]


def _whole_run(path: Path) -> Results:
    if path.suffix == ".json" and not path.exists():
        raise DataError(f"There is no {path}; `bakeoff baseline` writes one.")
    results = merge.load(path)
    if results.manifest.partial or results.manifest.limit or not results.rows:
        raise DataError(f"The results in {path} are partial or a pilot; gate needs whole runs.")
    return results


def _lines(found: Finding, max_slowdown: float | None) -> list[str]:
    change = found.change
    word = "REGRESSION" if found.worse or found.slower else "GAIN" if found.better else "ok"
    name = str(found.new) if found.old == found.new else f"{found.new} against {found.old}"
    rose = change.new_accuracy > change.old_accuracy
    p = f"{change.gain_p_value:.3g} for a gain" if rose else f"{change.p_value:.3g} for a drop"
    reach = f"{change.smallest_drop * 100:.1f} points" if change.smallest_drop else "none"
    lines = [
        f"{word}: {name} on {found.task}" if found.task else f"{word}: {name}",
        f"  {'cost-weighted accuracy' if change.weighted else 'accuracy'} "
        f"{percent(change.old_accuracy)} -> {percent(change.new_accuracy)} on "
        f"{change.rows:,} paired rows, p = {p}",
        f"  smallest drop that would be caught four times in five: {reach}",
    ]
    if found.slowdown is not None:
        lines.append(
            f"  time x{found.slowdown:.2f} against a bound of x{max_slowdown:g}, "
            f"p = {found.slowdown_p_value:.3g}"
        )
    return lines
