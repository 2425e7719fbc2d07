"""Fingerprint code, data and models, so that DVC reruns only what has changed."""

import hydra

from bakeoff.pipeline import entry, probe
from bakeoff.pipeline.plan import Plan


@hydra.main(config_path="../conf", config_name="config", version_base="1.3")
@entry.planned
def main(plan: Plan) -> None:
    probe.probe(plan)


if __name__ == "__main__":
    entry.launch(main)
