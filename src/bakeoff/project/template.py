"""Make a project folder from the installed package."""

import configparser
import io
import shutil
from pathlib import Path

from bakeoff import codehash, files
from bakeoff.console import say
from bakeoff.errors import ConfigError

PARTS = ("dvc.yaml", "params.yaml", "conf", "examples", "stages", ".dvc/config")
IGNORED = (".env", "/.bakeoff/", "/work/", "/results/", "/runs/", "/errors.csv", "__pycache__/")


def source() -> Path:
    """The wheel's copy, or the checkout itself in an editable install."""
    packaged = codehash.PACKAGE.with_name("bakeoff_template")
    return packaged if packaged.is_dir() else codehash.PACKAGE.parents[1]


def is_project(folder: Path) -> bool:
    return all((folder / part).is_file() for part in ("params.yaml", "stages/infer.py"))


def create(folder: Path) -> None:
    """Files that exist are left as they are."""
    template = source()
    found = (path for part in PARTS for path in (template / part, *(template / part).rglob("*")))
    copies = {p.relative_to(template): p for p in found if p.is_file() and p.suffix != ".pyc"}
    # A checkout's own dial may have been turned.
    copies[Path("params.yaml")] = template / "conf" / "preset" / "starter.yaml"
    kept = [str(name) for name in copies if (folder / name).exists()]
    for name, original in copies.items():
        if not (folder / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(original, folder / name)
    ignores = {".": IGNORED, ".dvc": ("/config.local", "/tmp", "/cache"), ".bakeoff": ("*",)}
    for where, patterns in ignores.items():
        if not (path := folder / where / ".gitignore").exists():
            files.write(path, "".join(f"{pattern}\n" for pattern in patterns))
        elif lacking := [p for p in patterns if p not in files.read_text(path).split()]:
            say(f"Add these lines to {path}: {' '.join(lacking)}")
    settle_git(folder)
    if kept:
        more = f" and {len(kept) - 5} more" if len(kept) > 5 else ""
        say(f"Left as they were: {', '.join(kept[:5])}{more}.")
    say(f"Made a bakeoff project in {folder.resolve()}.")


def ensure() -> None:
    """Make the current folder a project, unless that would mix with something else."""
    here = Path.cwd()
    if is_project(here):
        return
    if above := next(filter(is_project, here.parents), None):
        raise ConfigError(f"This folder is inside the project {above}; run the command there.")
    if taken := [part for part in PARTS if (here / part).exists()]:
        raise ConfigError(
            f"This is no bakeoff project, and already has {', '.join(taken)}; "
            "make one elsewhere with `bakeoff init DIR`."
        )
    create(here)


def settle_git(folder: Path) -> None:
    """DVC must be told when there is no git repository, and when one has been made since."""
    folder = folder.resolve()
    in_git = any((each / ".git").exists() for each in (folder, *folder.parents))
    path = folder / ".dvc" / "config.local"
    settings = configparser.ConfigParser(interpolation=None)
    settings.read(path, encoding="utf-8")
    if settings.getboolean("core", "no_scm", fallback=False) == in_git:
        settings.read_dict({"core": {"no_scm": str(not in_git).lower()}})
        settings.write(text := io.StringIO())
        files.write(path, text.getvalue())
