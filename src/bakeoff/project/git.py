"""Keep a file that holds users' words from being committed by accident."""

import re
import subprocess
from contextlib import suppress
from pathlib import Path


def exclude(path: Path) -> None:
    def git(*words: str) -> str:
        done = subprocess.run(["git", *words], cwd=path.parent, capture_output=True, check=True)
        return done.stdout.decode().strip()

    with suppress(OSError, subprocess.CalledProcessError):  # no git, or no repository
        if git("ls-files", "--others", "--exclude-standard", "--", f":(literal){path.name}"):
            name = git("rev-parse", "--show-prefix") + path.name
            pattern = re.sub(r"[\\*?\[ ]", r"\\\g<0>", name)
            excluded = path.parent / git("rev-parse", "--git-path", "info/exclude")
            excluded.parent.mkdir(exist_ok=True)
            with excluded.open("a", encoding="utf-8") as file:
                file.write(f"\n/{pattern}\n")
