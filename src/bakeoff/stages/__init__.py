"""One module for each stage of dvc.yaml, with a function `run`."""


def main(script: str) -> None:
    """What every file in a project's stages/ calls, with its own path. This name never changes."""
    from bakeoff.stages import entry

    entry.launch(script)
