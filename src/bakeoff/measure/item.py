"""One decision to make, and the order in which such are asked."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from bakeoff.data.sample import Example
from bakeoff.data.wording import Wording
from bakeoff.records import Case


@dataclass(frozen=True, eq=False)
class Item:
    wording: Wording
    example: Example
    words: int = 0  # of background

    @functools.cached_property
    def case(self) -> Case:
        around = self.example.around[self.words] if self.words else ()
        return self.wording.case(self.example.inputs, self.example.key, *around)

    @property
    def text(self) -> str:
        return self.wording.text_of(self.example.inputs)


def items(
    wordings: dict[str, Wording], examples: Sequence[Example], lengths: Sequence[int]
) -> list[Item]:
    """The examples that have a wording. Lengths alternate, so that none is always second."""
    return [
        Item(wordings[example.task], example, words)
        for index, example in enumerate(examples)
        if example.task in wordings
        for words in (lengths[::-1] if index % 2 else lengths)
    ]


def by_prefix(item: Item) -> tuple[str, list[int]]:
    """Sorting by this brings together the requests that begin alike."""
    return item.example.task, item.case.question.order
