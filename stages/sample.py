"""Choose the rows, and build their inputs at every length."""

import hydra
from omegaconf import DictConfig

from bakeoff.pipeline import data, entry


@hydra.main(config_path="../conf", config_name="config", version_base="1.3")
def main(config: DictConfig) -> None:
    data.sample(entry.plan_of(config))


if __name__ == "__main__":
    entry.launch(main)
