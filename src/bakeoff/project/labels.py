"""From the labels in a table, and what the command line says, to a task's type and options."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from bakeoff.config import MAX_OPTIONS, Task
from bakeoff.data import examples
from bakeoff.data.survey import labels_in
from bakeoff.errors import ConfigError, DataError, some

_NUMBER = re.compile(r"-?[0-9]{1,18}(\.[0-9]+)?")
_NAMED_NUMBER = re.compile(r"(-?[0-9]{1,18})\s*=\s*(.+)")


@dataclass(frozen=True)
class Options:
    type: str
    names: list[str] = field(default_factory=list)
    codes: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def spelt(cells: Counter[str]) -> dict[str, str]:
    """Each canonical label with its commonest spelling."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for cell, count in cells.items():
        for label in labels_in(cell):
            if key := examples.canonical(label):
                spelling = " ".join(unicodedata.normalize("NFC", label).split())
                spellings[key][key if _NUMBER.fullmatch(key) else spelling] += count
    return {
        key: max(sorted(own, reverse=True), key=own.__getitem__) for key, own in spellings.items()
    }


def too_many(column: str) -> DataError:
    return DataError(f"Column '{column}' has over {MAX_OPTIONS} labels, the limit.")


def options(
    column: str, labels: dict[str, str], kind: str | None, levels: list[str], classes: list[str]
) -> Options:
    """`labels` come from `spelt`. `classes` are the names that the file gives 0, 1, ..."""
    numbers = sorted(filter(_NUMBER.fullmatch, labels), key=lambda key: (float(key), key))
    by_name = {examples.canonical(name): str(code) for code, name in enumerate(classes)}
    if len(numbers) < len(labels) or len(by_name) < len(classes):
        by_name = {}
    answers = {examples.YES_NO.get(key): code for key, code in by_name.items()}
    if len(by_name) == 2 and set(answers) == {0, 1} and kind in (None, "noul") and not levels:
        return Options("noul", codes=[answers[0], answers[1]])
    if kind == "noul":
        return Options(kind, levels)
    if by_name and all(examples.canonical(level) in by_name for level in levels):
        names = levels or classes
        codes = [by_name[examples.canonical(name)] for name in names]
        return Options(kind or ("score" if levels else "choice"), names, codes)
    if levels:
        return _given(labels, numbers, kind, levels)
    if len(labels) > MAX_OPTIONS:
        raise too_many(column)
    if len(labels) < 2:
        raise DataError(
            f"Column '{column}' needs at least two labels; found {', '.join(labels) or 'none'}."
        )
    if not kind and {examples.YES_NO.get(key) for key in labels} == {0, 1}:
        return Options("noul")
    if len(numbers) == len(labels):
        return _numbered(numbers, kind)
    if kind == "score":
        raise ConfigError(f"Give --levels, lowest first, from {some(list(labels.values()))}.")
    return Options("choice", [labels[key] for key in sorted(labels)])


def _numbered(numbers: list[str], kind: str | None) -> Options:
    naming = f"The models see only these numbers; --levels names them, from {numbers[0]} up."
    if kind:
        return Options(kind, numbers, notes=[naming])
    if numbers not in ([str(start + n) for n in range(len(numbers))] for start in (0, 1)):
        raise ConfigError(
            f"The labels {some(numbers)} could be levels or names; give --type score or "
            "--type choice, and name them with --levels if they stand for words."
        )
    return Options("score", numbers, notes=[f"{_may_be_classes(numbers)} {naming}"])


def _may_be_classes(numbers: list[str]) -> str:
    return (
        f"The labels {some(numbers, 10)} are taken for ordered levels, but they may be classes: "
        "if so, add the task again with --type choice --force."
    )


def _given(
    labels: dict[str, str], numbers: list[str], kind: str | None, levels: list[str]
) -> Options:
    """The levels are the table's own labels, or else names for its numbers."""
    pairs = [found for level in levels if (found := _NAMED_NUMBER.fullmatch(level))]
    if not numbers or labels.keys() & set(map(examples.canonical, levels)):
        return Options(kind or "score", levels)
    if len(pairs) == len(levels):
        names, codes = [pair[2] for pair in pairs], [pair[1] for pair in pairs]
    else:
        names, codes = levels, _codes(numbers, levels)
    meanings = [f"{code} is {name}" for code, name in zip(codes, names, strict=True)]
    notes = [f"In the table, {some(meanings)}.", *([] if kind else [_may_be_classes(codes)])]
    return Options(kind or "score", names, codes, notes)


def _codes(numbers: list[str], levels: list[str]) -> list[str]:
    """A table may lack some of its levels, as long as it is plain where the count starts."""
    counts = [[str(start + n) for n in range(len(levels))] for start in (0, 1)]
    if len(fitting := [count for count in counts if set(numbers) <= set(count)]) == 1:
        return fitting[0]
    # -1 often marks a row without a label, so that one name too many or too few would fit.
    if len(numbers) == len(levels) and (numbers[0] != "-1" or numbers[-1] == "1"):
        return numbers
    raise ConfigError(
        f"--levels has {len(levels)} names for the labels {some(numbers)}; say which is which, "
        f"as in --levels {numbers[-2:][0]}={levels[0]},..."
    )


def parse_costs(words: Sequence[str]) -> list[tuple[str, float]] | str:
    """`--miss-cost`, as far as it can be checked without the table."""
    if list(words) == ["balanced"]:
        return "balanced"
    costs = []
    for word in words:
        label, equals, number = word.rpartition("=")
        if not equals:
            raise ConfigError(f"--miss-cost takes LABEL=N, or `balanced` alone, not '{word}'.")
        try:
            cost = float(number)
        except ValueError:
            cost = math.nan
        if not 0 < cost < math.inf:
            raise ConfigError(f"The miss cost of '{label}' must be a positive number: '{number}'.")
        costs.append((label, int(cost) if cost.is_integer() else cost))
    return costs


def costs_by_option(task: Task, costs: list[tuple[str, float]]) -> dict[str, float]:
    """A label is matched as the table's are, or by its option's name."""
    named = {examples.canonical(label): index for index, label in enumerate(task.labels)}
    known = examples.spellings(task) | named
    found: dict[str, float] = {}
    for label, cost in costs:
        if (index := known.get(examples.canonical(label))) is None:
            raise ConfigError(
                f"--miss-cost names '{label}', which is none of the labels ({some(task.labels)})."
            )
        if task.labels[index] in found:
            raise ConfigError(f"--miss-cost names '{task.labels[index]}' twice.")
        found[task.labels[index]] = cost
    return found
