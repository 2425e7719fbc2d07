"""add-task and add-variant."""

import csv
from argparse import Namespace

from bakeoff.errors import ConfigError
from bakeoff.project import dial, tasks, template, variants


def add_task(arguments: Namespace) -> None:
    template.ensure()
    path = dial.new_file("task", arguments.name, replace=arguments.force)
    keys = ("type", "question", "file", "text", "label", "id", "baseline")
    values = {
        key: getattr(arguments, key) for key in (*keys, "skip_invalid", "max_chars", "encoding")
    }
    if not arguments.file:
        raise ConfigError("Name the table's file.")
    lines = csv.reader((arguments.levels or "").splitlines(), skipinitialspace=True)
    levels = [level.strip() for line in lines for level in line]
    tasks.add(path, values, levels, arguments.miss_cost)


def add_variant(arguments: Namespace) -> None:
    template.ensure()
    values = {"question": arguments.question, "shots": arguments.shots}
    variants.add(arguments.task, arguments.name, values, replace=arguments.force)
