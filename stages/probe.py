"""Fingerprint code, data and models, so that DVC reruns only what has changed."""

import hydra
from omegaconf import DictConfig

from bakeoff.pipeline import entry, probe


@hydra.main(config_path="../conf", config_name="config", version_base="1.3")
def main(config: DictConfig) -> None:
    probe.probe(entry.plan_of(config))


if __name__ == "__main__":
    entry.launch(main)
