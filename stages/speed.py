"""Run LocalScore's speed test."""

import hydra
from omegaconf import DictConfig

from bakeoff.pipeline import entry, speed


@hydra.main(config_path="../conf", config_name="config", version_base="1.3")
def main(config: DictConfig) -> None:
    plan = entry.plan_of(config)
    speed.stage(plan, plan.params.models if "model" in config else plan.params.speed_models)


if __name__ == "__main__":
    entry.launch(main)
