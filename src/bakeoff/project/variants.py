"""`bakeoff add-variant`, and keeping a task's variants when add-task replaces it."""

import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from bakeoff import catalog, files
from bakeoff.config import Params, Task, parse
from bakeoff.console import say
from bakeoff.data import examples
from bakeoff.errors import ConfigError
from bakeoff.project import busy


def add(task_name: str, name: str, given: dict[str, Any], *, replace: bool) -> None:
    path = catalog.path_of("task", task_name)
    task = catalog.task(task_name)
    variant = {key: value for key, value in given.items() if value is not None}
    if not variant:
        raise ConfigError("A variant needs --question or --shots.")
    if name in task.variants and not replace:
        raise ConfigError(
            f"{task.name} has a variant {name}; choose another name, or replace it with --force."
        )
    if variant == {"question": task.question}:
        raise ConfigError(f"That is the question of {task.name} itself; give another.")
    params = parse(Params, catalog.read_yaml(catalog.PARAMS), str(catalog.PARAMS))
    if "shots" in variant and not (params.learn and task.train_share):
        fix = f"raise train_share in {path}" if params.learn else "set `learn: true` in params.yaml"
        raise ConfigError(f"Examples come from the training rows, and there are none; {fix}.")
    values = catalog.read_yaml(path, as_text=True)
    as_text = {key: str(value) for key, value in variant.items()}
    values["variants"] = (values.get("variants") or {}) | {name: as_text}
    _check(path, values)

    text = path.read_bytes().decode("utf-8-sig")
    edited = next((each for each in _edits(text, name, variant) if _reads(each, values)), None)
    if edited is None:
        raise ConfigError(f"{path} is laid out in a way that cannot be edited; add it by hand.")
    busy.refuse()
    files.write(path, edited)
    next_step = "" if task.name in params.tasks else f" tasks={task.name}"
    say(f"Added variant {name} to {path}; `bakeoff run{next_step}` judges it on the same rows.")


def carried_over(path: Path, values: dict[str, Any]) -> dict[str, Any]:
    """Those variants of the task file at `path` that fit the new `values`."""
    try:
        old = catalog.read_yaml(path, as_text=True).get("variants") if path.exists() else None
    except ConfigError:
        return {}  # replacing it is the way out of a broken file
    kept = {}
    for name, variant in old.items() if isinstance(old, dict) else ():
        try:
            shots = _check(path, values | {"variants": {name: variant}}).variants[name].shots
        except ConfigError as error:
            say(f"Dropped variant {name}, which was {_dumped(variant, flow=True)}: {error}")
        else:
            kept[name] = variant | ({"shots": shots} if shots else {})
    if kept:
        say(f"Kept its variants: {', '.join(kept)}.")
    return kept


def _check(path: Path, values: dict[str, Any]) -> Task:
    kind = "noul" if values["type"] == "yesno" else values["type"]
    task = parse(Task, values | {"name": path.stem, "type": kind}, "the variant")
    examples.input_columns(task)
    return task


def _edits(text: str, name: str, variant: dict[str, Any]) -> Iterator[str]:
    """Ways to put the variant into the file's text, the neatest first.

    No other character changes. A YAML writer would drop comments, or respell `no` and `010`.
    """
    root: Any = yaml.compose(text, yaml.BaseLoader)
    variants = _pair(root, "variants")
    mapping, entry = (variants[1], variant) if variants else (root, {name: variant})
    key = name if variants else "variants"
    newline = "\r\n" if "\r\n" in text else "\n"
    if mapping.flow_style:
        inner = _dumped({key: entry}, flow=True)[1:-1]
        start = end = mapping.start_mark.index + 1
        if old := _pair(mapping, key):
            start, end = old[0].start_mark.index, old[1].end_mark.index
        yield text[:start] + inner + (", " if mapping.value and not old else "") + text[end:]
        return
    first = mapping.value[0][0].start_mark
    block = textwrap.indent(_dumped({key: entry}, flow=False), " " * first.column)
    block = f"{block}\n".replace("\n", newline)
    if old := _pair(mapping, key):
        start = old[0].start_mark.index - old[0].start_mark.column
        yield text[:start] + block + text[_line_end(text, old[1]) :]
        return
    end = _line_end(text, mapping)
    yield text[:end] + ("" if text[:end].endswith("\n") else newline) + block + text[end:]
    start = first.index - first.column
    yield text[:start] + block + text[start:]


def _pair(mapping: Any, key: str) -> Any:
    return next((pair for pair in mapping.value if pair[0].value == key), None)


def _line_end(text: str, node: Any) -> int:
    """Just past the last line of a node. A block's own end mark lies past the comments below it."""
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    if node.end_mark.column == 0:
        return int(node.end_mark.index)
    return text.find("\n", node.end_mark.index) + 1 or len(text)


def _dumped(value: Any, *, flow: bool) -> str:
    options: dict[str, Any] = {"sort_keys": False, "allow_unicode": True, "width": 2**30}
    return str(yaml.safe_dump(value, default_flow_style=flow, **options)).strip()


def _reads(text: str, values: dict[str, Any]) -> bool:
    try:
        return bool(yaml.load(text, yaml.BaseLoader) == values)
    except yaml.YAMLError:
        return False
