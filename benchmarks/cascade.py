"""A cascade beside its members: python -m benchmarks.cascade [scripted] [sst5] [ag_news]"""

import statistics
import sys
from pathlib import Path

from bakeoff.project import dial
from bakeoff.store import folder, runs
from benchmarks.common import project, run, show

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from fake_server import FakeServer
from hesitant_server import Hesitant

ROWS = 200


def measured(first, then, **settings):
    """The accuracy and mean time of the first, the second and their cascade, on the same rows."""
    run(f"bakeoff add-model both --cascade {first},{then}")
    fixed = {"race": False, "samples_per_task": ROWS, "speed_models": [], "background_words": [0]}
    dial.save(
        fixed | {"models": [first, then, "both"], "cache_policies": ["shared-prefix"]} | settings
    )
    run("python -m stages.infer")
    rows = folder.read(runs.kept()[-1]).rows
    figures = [
        (statistics.fmean(row.correct for row in own), statistics.fmean(r.elapsed_ms for r in own))
        for own in ([row for row in rows if row.model == name] for name in (first, then, "both"))
    ]
    told = [f"{accuracy:.1%} in {ms:.1f} ms" for accuracy, ms in figures]
    passed_on = sum(row.decided_by == then for row in rows) / ROWS
    return (
        figures,
        f"first {told[0]}, second {told[1]}, cascade {told[2]}, passing on {passed_on:.0%}",
    )


def scripted():
    first = Hesitant("llamacpp", ["fast"])
    then = FakeServer("llamacpp", ["slow"], error_rate={"slow": 0.05}, delay=0.05)
    with project():
        colours = ["blue", "green", "red"]
        lines = [f"Thing {n} is {colours[n % 3]},{colours[n % 3]}\n" for n in range(1000)]
        Path("t.csv").write_text("text,label\n" + "".join(lines))
        run("bakeoff add-task t t.csv --text text --label label --question Colour?")
        for name, server in (("fast", first), ("slow", then)):
            run(f"bakeoff add-model {name} --url {server.url} --id {name}")
        (_, second, both), told = measured("fast", "slow")
    met = both[0] >= second[0] - 0.02 and both[1] <= second[1] / 2
    show("Scripted: the first is sure and right on 60%", told, "2 points, half the time", met)


def real(task):
    with project():
        path = Path(f"conf/task/{task}.yaml")
        path.write_text(path.read_text().replace("shuffle_options: true", ""))
        _, told = measured("minilm", "smollm2_1_7b", tasks=[task])
    show(f"`minilm`, then `smollm2_1_7b`, {ROWS} rows of {task}", told)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("scripted", "sst5", "ag_news"):
        scripted() if part == "scripted" else real(part)
