"""Make a project folder from the installed package."""

import configparser
import hashlib
import io
import shutil
from contextlib import suppress
from pathlib import Path

from bakeoff import codehash, files
from bakeoff.console import say
from bakeoff.errors import ConfigError, DataError, some

PARTS = ("dvc.yaml", "params.yaml", "conf", "examples", "stages", ".dvc/config")
RECORD = "conf/installed.json"  # committed with the files that it describes
UNFINISHED = ".bakeoff/unfinished"  # there while a project is being made
PRIVATE = (".env", "/.bakeoff/", "/work/", "/errors.csv")  # these hold keys or users' words
IGNORED = (*PRIVATE, "/results/", "/runs/", "/dvc_plots/", "__pycache__/")


def source() -> Path:
    """The wheel's copy, or the checkout itself in an editable install."""
    packaged = codehash.PACKAGE.with_name("bakeoff_template")
    return packaged if packaged.is_dir() else codehash.PACKAGE.parents[1]


def shipped() -> dict[str, bytes]:
    """The files that a project has copies of, but for params.yaml, which is the user's."""
    template = source()
    found = (path for part in PARTS for path in (template / part, *(template / part).rglob("*")))
    paths = {p.relative_to(template).as_posix(): p for p in found if p.suffix != ".pyc"}
    return {
        name: path.read_bytes()
        for name, path in sorted(paths.items())
        if name not in ("params.yaml", RECORD) and path.is_file()
    }


def content_hash(content: bytes) -> str:
    """Git may check a file out with other line ends, which is no edit."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:12]


def recorded(folder: Path) -> dict[str, str]:
    """The hash of each file as it was last shipped to this project."""
    try:
        return files.read_json(folder / RECORD, dict[str, str])
    except (FileNotFoundError, DataError):  # without it, files count as edited, and none is lost
        return {}


def is_project(folder: Path) -> bool:
    marks = (folder / RECORD, folder / "stages/infer.py")
    return (folder / "params.yaml").is_file() and any(mark.is_file() for mark in marks)


def create(folder: Path) -> None:
    """Files that exist are left as they are."""
    files.write(folder / UNFINISHED, "")
    copies = shipped()
    new = {name: content_hash(c) for name, c in copies.items() if not (folder / name).exists()}
    files.write_json(folder / RECORD, recorded(folder) | new)
    # From the preset, as a checkout's own dial may have been turned.
    copies["params.yaml"] = copies["conf/preset/starter.yaml"]
    kept = [name for name in copies if (folder / name).exists()]
    for name, content in copies.items():
        if name not in kept:
            files.write(folder / name, content)
    settle_ignores(folder, add_lines=False)
    settle_git(folder)
    (folder / UNFINISHED).unlink()
    if kept:
        say(f"Left as they were: {some(kept, 5)}.")
    say(f"Made a bakeoff project in {folder.resolve()}.")


def ensure() -> None:
    """Make the current folder a project, unless that would mix with something else."""
    here = Path.cwd()
    if (here / UNFINISHED).exists():
        create(here)
    if is_project(here):
        return
    if (here / RECORD).is_file():
        raise ConfigError("params.yaml is missing; restore it, or get a new one: `bakeoff init .`")
    if above := next(filter(is_project, here.parents), None):
        raise ConfigError(f"This folder is inside the project {above}; run the command there.")
    if taken := [part for part in PARTS if (here / part).exists()]:
        raise ConfigError(
            f"This is no bakeoff project, and already has {', '.join(taken)}; "
            "make one elsewhere with `bakeoff init DIR`."
        )
    create(here)


def settle_ignores(folder: Path, *, add_lines: bool) -> None:
    """A .gitignore of the user's own needs only what must never be committed."""
    wanted = {
        ".gitignore": PRIVATE if (folder / ".gitignore").exists() else IGNORED,
        ".dvc/.gitignore": ("/config.local", "/tmp", "/cache"),
        ".bakeoff/.gitignore": ("*",),
    }
    for name, patterns in wanted.items():
        path = folder / name
        before = path.read_bytes() if path.exists() else b""
        lacking = [pattern for pattern in patterns if pattern.encode() not in before.split()]
        if lacking and before and not add_lines:
            say(f"Add these lines to {path}: {' '.join(lacking)}")
        elif lacking:
            lines = [*before.splitlines(), *map(str.encode, lacking)]
            files.write(path, b"\n".join(lines) + b"\n")
            if before:
                say(f"Added to {name}, to keep keys and texts out of git: {' '.join(lacking)}")


def settle_git(folder: Path) -> None:
    """DVC must be told when there is no git repository, and when one has been made since."""
    folder = folder.resolve()
    in_git = any((each / ".git").exists() for each in (folder, *folder.parents))
    path = folder / ".dvc" / "config.local"
    lines = path.read_bytes().splitlines() if path.exists() else []
    settings, whole_lines = _readable_part(lines)
    if cut := whole_lines < len(lines):
        # It may hold the password of a remote, so the copy too stays where git does not look.
        copy = folder / ".dvc" / "tmp" / "config.local.damaged"
        copy.parent.mkdir(exist_ok=True)
        shutil.copy(path, copy)
        say(f"Mended .dvc/config.local, which was damaged at line {whole_lines + 1}; see {copy}.")
    if cut or settings.getboolean("core", "no_scm", fallback=False) == in_git:
        settings.read_dict({"core": {"no_scm": str(not in_git).lower()}})
        settings.write(text := io.StringIO())
        files.write(path, text.getvalue())


def _readable_part(lines: list[bytes]) -> tuple[configparser.ConfigParser, int]:
    """The settings before any damage, and how many lines they take."""
    for count in range(len(lines), 0, -1):
        settings = configparser.ConfigParser(interpolation=None)
        with suppress(configparser.Error, ValueError):
            # DVC indents its keys, which this parser could take for a value that goes on.
            settings.read_file(line.decode().strip() for line in lines[:count])
            settings.getboolean("core", "no_scm", fallback=False)
            return settings, count
    return configparser.ConfigParser(interpolation=None), 0
