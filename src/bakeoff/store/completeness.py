"""What a merge still lacks, when some of its parts were stopped, cut or pilots."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass

from bakeoff.records import Results, Row
from bakeoff.store.naming import place


def unfinished(parts: Sequence[Results]) -> list[Results]:
    """The partial runs and pilots, but for those whose whole plan another part has finished."""
    if not (cut_short := [part for part in parts if _cut_short(part)]):
        return []
    finished = [_Plan.of(part) for part in parts if not _cut_short(part)]
    return [part for part in cut_short if not any(map(_Plan.of(part).done_by, finished))]


def missing_rows(parts: Iterable[Results], rows: Collection[Row]) -> int | None:
    """How many of the rows that these parts expected are not among `rows`. None if unknown."""
    lacking = set()
    unplanned = most = 0
    have = {(place(row), row.example_id, row.background_words) for row in rows}
    for part in parts:
        manifest = part.manifest
        gap = max(0, (manifest.expected_results or 0) - len(part.rows))
        if manifest.partial and (manifest.config.get("race") or not gap):
            return None
        most += gap
        examples = defaultdict(list)
        for sampled in manifest.sample:
            examples[sampled["id"].partition(":")[0]].append(sampled["id"])
        wanted = {
            (where, example, words)
            for where, task in ((place(s), s.task) for s in manifest.setups if not s.impossible)
            for example in examples[task]
            for words in manifest.config.get("background_words", ())
        }
        if len(wanted) < len(part.rows) + gap:  # its manifest does not say which rows it lacks
            unplanned += gap
        elif gap:
            lacking |= wanted - have
    # The plan of a sweep is less than every setup on every example.
    return min(most, len(lacking) + unplanned)


def _cut_short(part: Results) -> bool:
    return bool(part.manifest.partial or part.manifest.limit)


@dataclass(frozen=True)
class _Plan:
    places: set[tuple[Hashable, ...]]
    examples: set[str]
    lengths: set[int]
    rows: int | None  # None: it leaves the number to a race, or to the full run

    @classmethod
    def of(cls, part: Results) -> "_Plan":
        manifest, rows = part.manifest, part.rows
        fixed = not (_cut_short(part) and (manifest.config.get("race") or manifest.limit))
        return cls(
            places={*map(place, manifest.setups), *map(place, rows)},
            examples={each["id"] for each in manifest.sample} | {row.example_id for row in rows},
            lengths={*manifest.config.get("background_words", ())}
            | {row.background_words for row in rows},
            rows=max(len(rows), manifest.expected_results or 0) if fixed else None,
        )

    def done_by(self, other: "_Plan") -> bool:
        return (
            self.places <= other.places
            and self.examples <= other.examples
            and self.lengths <= other.lengths
            and (self.rows or 0) <= (other.rows or 0)
        )
