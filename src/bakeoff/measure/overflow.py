"""Say which rows do not fit a model, and what to do about them."""

from collections import defaultdict
from collections.abc import Sequence

from bakeoff.candidates.base import Source
from bakeoff.errors import SetupError, TooLong
from bakeoff.measure.item import Item
from bakeoff.servers.dialects import dialect
from bakeoff.servers.runtimes import Runtimes

LISTED_ROWS = 50


def explained(
    error: TooLong, spec: Source, runtimes: Runtimes, items: Sequence[Item]
) -> SetupError:
    window = f"{spec.window:,}-token " if spec.window else ""
    longest = max(item.words for item in items)
    advice = dialect(spec.model.server.kind).window
    if longest:
        advice += ", or lower background_words"
    if any(item.wording.shots for item in items):
        advice += ", or give its variant fewer shots"
    message = (
        f"An input does not fit the {window}context window of {spec.name} ({error}), so it was "
        f"not scored; {advice}."
    )
    by_case = {id(item.case): item for item in items if item.words == longest}
    found = spec.too_long(runtimes, [item.case for item in by_case.values()])
    if len(found) == len(by_case):  # no row is to blame
        return SetupError(message)
    by_task: dict[str, list[Item]] = defaultdict(list)
    for item in (by_case[id(case)] for case in found):
        by_task[item.example.task].append(item)
    for task, rows in by_task.items():
        sizes = [sum(map(len, row.example.inputs[: len(row.wording.text)])) for row in rows]
        named = [
            f"{r.example.id} ({size:,} characters)" for r, size in zip(rows, sizes, strict=True)
        ]
        message += (
            f"\n{len(rows):,} rows of {task} are too long: {', '.join(named[:LISTED_ROWS])}. "
            f"`max_chars: {min(sizes) - 1}` in conf/task/{task}.yaml leaves them out for every "
            "candidate."
        )
    return SetupError(message)
