"""The rows of a run. They hold source text, so they never enter a results folder."""

from bakeoff.data.wording import Wording
from bakeoff.records import Record, TaskInfo


class Example(Record, frozen=True, kw_only=True, omit_defaults=True):
    id: str
    task: str
    key: str  # the last part of the id
    inputs: list[str]  # the tidied cells that a model sees
    gold: int
    baseline: int | None = None  # the present system's answer; -1 where it gave none
    rank: int = 0  # its place in its task's sample
    fold: int = 0  # of a training row
    around: dict[int, tuple[str, str]] = {}  # the background before and after it, by its words


class Sample(Record, frozen=True, kw_only=True):
    examples: list[Example]  # to judge, in the order of asking
    training: dict[str, list[Example]]  # by task, in a random order
    wordings: dict[str, list[Wording]]  # by task: its own, then its variants
    tasks: dict[str, TaskInfo]
    large: list[str] = []  # the tasks whose tables are slow to read again
    background: dict[str, str] = {}
