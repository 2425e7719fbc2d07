"""Where a file that holds users' words may go."""

import subprocess
from pathlib import Path

from bakeoff.errors import ConfigError


def keep_out_of_results(out: Path) -> None:
    for folder in out.resolve().parents:
        if (folder / "results.jsonl").exists() and (folder / "manifest.json").exists():
            raise ConfigError(
                f"{out} would hold words of your rows, and results folders are for sharing; "
                "choose another --out."
            )


def git_tracks(path: Path) -> bool:
    command = ["git", "ls-files", "--error-unmatch", "--", f":(literal){path.name}"]
    try:
        return not subprocess.run(command, cwd=path.parent, capture_output=True).returncode
    except OSError:  # no git, or no such folder yet
        return False
