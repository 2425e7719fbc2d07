"""Ask the models. Run by hand, it draws its own sample and keeps a folder under runs/."""

import hydra

from bakeoff.pipeline import entry, infer, layout
from bakeoff.pipeline.plan import Plan


@hydra.main(config_path="../conf", config_name="config", version_base="1.3")
@entry.planned
def main(plan: Plan) -> None:
    if layout.under_dvc():
        infer.stage(plan)
    else:
        infer.direct([plan])


if __name__ == "__main__":
    entry.launch(main, sweeps=True)
