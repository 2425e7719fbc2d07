"""add-task and add-variant."""

import csv
from argparse import Namespace

from bakeoff.project import dial, tasks, template


def add_task(arguments: Namespace) -> None:
    template.ensure()
    path = dial.new_file("task", arguments.name, replace=arguments.force)
    keys = ("type", "question", "file", "text", "label", "id", "baseline")
    values = {
        key: getattr(arguments, key) for key in (*keys, "skip_invalid", "max_chars", "encoding")
    }
    levels = next(csv.reader([arguments.levels or ""], skipinitialspace=True), [])
    tasks.add(path, values | {"options": [level.strip() for level in levels]})
