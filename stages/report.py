"""Write both reports, and keep a copy of the results under runs/."""

import hydra

from bakeoff.pipeline import entry, publish
from bakeoff.pipeline.plan import Plan


@hydra.main(config_path="../conf", config_name="config", version_base="1.3")
@entry.planned
def main(plan: Plan) -> None:
    publish.report()


if __name__ == "__main__":
    entry.launch(main)
