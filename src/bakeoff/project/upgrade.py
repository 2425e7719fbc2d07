"""Bring a project's copies of the shipped files up to date, and lose no edit."""

import io
from contextlib import suppress
from pathlib import Path

from bakeoff import files
from bakeoff.console import say
from bakeoff.errors import ConfigError, some
from bakeoff.migrations.project import UNRECORDED
from bakeoff.project import template
from bakeoff.project.template import content_hash

_NEEDED = (".dvc/config", "conf/config.yaml", "conf/plot.json")  # settings, but not optional


def upgrade() -> None:
    """Each file changes in one step and the record last, so a rerun finishes a killed upgrade."""
    here = Path.cwd()
    if here.resolve() == template.source().resolve():
        return
    template.settle_ignores(here, add_lines=True)
    shipped, recorded = template.shipped(), template.recorded(here)
    latest = {name: content_hash(content) for name, content in shipped.items()}
    found = {name: Path(name).read_bytes() for name in shipped if Path(name).is_file()}
    own = {n: content_hash(each) for n, each in found.items() if not _is_cut(n, each, shipped[n])}
    installed = UNRECORDED | recorded
    if any(
        _is_pipeline(name) and latest[name] != own[name] == UNRECORDED.get(name) for name in own
    ):
        installed = recorded | UNRECORDED  # git has put the earlier files back under the record
    updated = []
    for name, content in shipped.items():
        if name not in own:
            # A model or task that the user has deleted stays deleted.
            wanted = name not in installed or _is_pipeline(name) or name in _NEEDED
        elif latest[name] in (own[name], installed.get(name)) or name.startswith("examples/"):
            wanted = False  # another table would give the project another sample
        elif own[name] == installed.get(name):
            wanted = True
        else:
            wanted = False
            _settle_edit(name, content, own[name])
        if wanted:
            files.write(Path(name), content)
            updated.append(name)
    if updated:
        say(f"Brought up to date with this bakeoff: {some(updated, 4)}.")
    if recorded != latest:
        files.write_json(here / template.RECORD, latest)
    if (pipeline := Path("dvc.yaml").read_bytes()) != shipped["dvc.yaml"]:
        _require_last_stage(pipeline)


def _is_cut(name: str, own: bytes, shipped: bytes) -> bool:
    """A cut stage does nothing and succeeds, so the answers before it would pass for new ones."""
    if name.startswith("stages/"):
        return own != shipped and shipped.startswith(own)
    return not own and (name == "dvc.yaml" or name in _NEEDED)


def _require_last_stage(pipeline: bytes) -> None:
    """DVC runs what is left of a cut pipeline, and the earlier results would be shown as new."""
    if b"stages.report" not in pipeline:
        raise ConfigError(
            "dvc.yaml lacks the stage `report`; restore it, or delete the file to get a new one."
        )


def _is_pipeline(name: str) -> bool:
    """These must match the installed code. All others are settings, and the user's stand."""
    return name == "dvc.yaml" or name.startswith("stages/")


def _settle_edit(name: str, content: bytes, own_hash: str) -> None:
    path = Path(name)
    if not _is_pipeline(name):
        files.write(copy := files.state_dir() / "shipped" / name, content)
        say(f"Your own {name} stays in force; the one that this bakeoff ships is {copy}.")
        return
    edited = path.read_bytes()
    if name == "dvc.yaml":
        content = _with_own_stages(content, edited)
    if content != edited:
        files.write(copy := Path(f"{name}.edited-{own_hash[:6]}"), edited)
        say(f"{name} must be brought up to date; your edited one is kept as {copy}.")
        files.write(path, content)


def _with_own_stages(shipped: bytes, edited: bytes) -> bytes:
    """The shipped pipeline, with the stages and sections that the user has added."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    editor = YAML()  # it keeps comments and layout
    editor.width = 1000
    editor.indent(sequence=4, offset=2)
    with suppress(YAMLError, KeyError, TypeError, AttributeError):  # theirs is no pipeline
        ours, theirs = editor.load(shipped), editor.load(edited)
        stages = {key: each for key, each in theirs["stages"].items() if key not in ours["stages"]}
        sections = {key: each for key, each in theirs.items() if key not in ours}
        if stages or sections:
            ours["stages"].update(stages)
            ours.update(sections)
            editor.dump(ours, merged := io.BytesIO())
            return merged.getvalue()
    return shipped
