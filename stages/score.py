"""Join the answers, and compute the metrics and verdicts."""

import hydra
from omegaconf import DictConfig

from bakeoff.pipeline import entry, publish


@hydra.main(config_path="../conf", config_name="config", version_base="1.3")
def main(config: DictConfig) -> None:
    publish.score(entry.plan_of(config))


if __name__ == "__main__":
    entry.launch(main)
