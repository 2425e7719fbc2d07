"""Run LocalScore's speed test."""

import hydra

from bakeoff.pipeline import entry, speed
from bakeoff.pipeline.plan import Plan


@hydra.main(config_path="../conf", config_name="config", version_base="1.3")
@entry.planned
def main(plan: Plan) -> None:
    speed.stage(plan)


if __name__ == "__main__":
    entry.launch(main)
