"""Choose the rows to judge and to learn from, and their background at every length."""

import msgspec

from bakeoff import files
from bakeoff.plan import Plan
from bakeoff.stages import fingerprints, layout


def run(plan: Plan) -> None:
    sample = plan.draw()
    layout.check_params()
    probed = layout.probed("file", "data")
    if layout.under_dvc() and probed.read_bytes() != files.pretty(fingerprints.of_data(plan)):
        raise layout.changed("A table or task")
    files.write(layout.SAMPLE, msgspec.json.encode(sample))
