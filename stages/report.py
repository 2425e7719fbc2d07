"""Write both reports, and keep a copy of the results under runs/."""

import hydra
from omegaconf import DictConfig

from bakeoff.pipeline import entry, publish


@hydra.main(config_path="../conf", config_name="config", version_base="1.3")
def main(config: DictConfig) -> None:
    publish.report()


if __name__ == "__main__":
    entry.launch(main)
