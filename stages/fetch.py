"""Download and verify the pinned data and weights."""

import hydra

from bakeoff.pipeline import data, entry
from bakeoff.pipeline.plan import Plan


@hydra.main(config_path="../conf", config_name="config", version_base="1.3")
@entry.planned
def main(plan: Plan) -> None:
    data.fetch(plan)


if __name__ == "__main__":
    entry.launch(main)
