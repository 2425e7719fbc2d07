"""Join the answers, and compute the metrics and verdicts."""

import hydra

from bakeoff.pipeline import entry, publish
from bakeoff.pipeline.plan import Plan


@hydra.main(config_path="../conf", config_name="config", version_base="1.3")
@entry.planned
def main(plan: Plan) -> None:
    publish.score(plan)


if __name__ == "__main__":
    entry.launch(main)
