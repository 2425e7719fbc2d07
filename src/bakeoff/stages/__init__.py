"""One module for each stage of dvc.yaml, with a function `run`."""


def main(script: str) -> None:
    """What every file in a project's stages/ calls, with its own path. This name never changes."""
    from bakeoff import command

    command.run(lambda: _launch(script))


def _launch(script: str) -> None:
    from bakeoff import lifeline

    lifeline.tie_stage()
    from bakeoff.stages import entry  # only now, when Ctrl-C is taken care of

    entry.launch(script)
