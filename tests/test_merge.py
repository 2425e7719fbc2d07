"""A merge never drops or pools a model."""

from collections import Counter
from pathlib import Path

import pytest
from fake_server import Raw
from helpers import jsonl, synthetic
from msgspec.structs import replace

from bakeoff import plan
from bakeoff.errors import BakeoffError, DataError
from bakeoff.project import dial
from bakeoff.records import Checks, Identity, Setup
from bakeoff.scoring.summarise import summarise
from bakeoff.stages import infer
from bakeoff.store import folder, runs
from bakeoff.store.merge import merge


def part(weights, rows=6, task=None, **fields):
    """Results of the model m0. Its rows' times tell which weights they came from."""
    results = synthetic([0.9], rows, elapsed_ms=float(weights), variant=fields.get("variant"))
    identity = Identity(server="ollama", id="m", weights=str(weights), sees_swaps=True)
    own = {"model": "m0", "readout": "json", "task": "t", "cache_policy": "bust-prefix"}
    setup = Setup(**own | {"identity": identity, "code": "json 1"} | fields)
    tasks = {"t": replace(results.manifest.tasks["t"], question="Which?", **task or {})}
    return replace(results, manifest=replace(results.manifest, setups=[setup], tasks=tasks))


def names(results):
    return Counter(str(row.candidate) for row in results.rows)


def latest(count=2):
    return [folder.read(path) for path in runs.kept()[-count:]]


def test_merging_counts_a_shared_row_once_and_keeps_other_weights_apart(project, server):
    project.infer(samples_per_task=6)
    project.infer()
    project.cli("report", "previous", "latest", "--out", "both")
    assert len(jsonl("both/results.jsonl")) == 12
    server.digest = "d2"
    project.infer()
    project.cli("report", "both", "latest")
    cells = project.read("summary.json")["cells"]
    assert [(cell["model"], cell["total"]) for cell in cells] == [("alpha", 12), ("alpha#2", 12)]


def test_a_sweep_over_two_addresses_pools_nothing(project, server, serve):
    project.run(f"stages.infer -m model=alpha model.url={server.url},{serve('ollama').url}")
    assert [row["model"] for row in project.rows()] == ["alpha"] * 12 + ["alpha#2"] * 12


def test_a_sweep_over_conditions_renames_nobody(project):
    project.add_colours(60)
    project.set(models=["alpha", "tfidf"], learn=True, samples_per_task=4)
    project.cli("add-variant", "colours", "shown", "--shots", 1)
    sweep = [{}, {"seed": 2}, {"cache_policies": ["bust-prefix"]}, {"background_words": [9]}]
    sweep += [{"samples_per_task": 6}, {"concurrency": 2}, {"trial": 2}]
    infer.direct([plan.make(dial.applied(changes)) for changes in sweep])
    (merged,) = latest(1)
    assert set(names(merged)) == {"alpha (logprobs)", "alpha (logprobs, shown)", "tfidf (head)"}
    assert not merged.manifest.partial


def test_a_merge_neither_mixes_gold_labels_nor_overwrites_results(starter):
    results = synthetic([0.9], 10)
    folder.write(Path("a"), results)
    folder.write(Path("b"), replace(results, rows=[replace(row, gold=0) for row in results.rows]))
    with pytest.raises(DataError, match="disagree on the gold label"):
        starter.cli("report", "a", "b")
    with pytest.raises(DataError, match="holds other results"):
        starter.cli("report", "a", "--out", "b")


@pytest.mark.parametrize(
    "groups",
    [[[1, 2], [3]], [[3], [1, 2]], [[1, 2], [2, 1]], [[1, 2], [3, 4]], [[1, 2], [3, 2, 1]]],
)
def test_a_merge_of_merges_has_one_name_for_each_set_of_weights(groups):
    merged = merge([merge([part(weights) for weights in group]) for group in groups])
    everyone = {weights for group in groups for weights in group}
    found = {(row.model, int(row.elapsed_ms)) for row in merged.rows}
    assert len(merged.rows) == 6 * len(everyone) and {weights for _, weights in found} == everyone
    assert {name for name, _ in found} == {"m0", *(f"m0#{n + 1}" for n in range(1, len(everyone)))}
    assert {(s.model, int(s.identity.weights)) for s in merged.manifest.setups} == found


@pytest.mark.parametrize(
    ("one", "other", "models"),
    [
        ({}, {"code": "json 2"}, ["m0", "m0#2"]),
        ({}, {"readout": "logprobs", "code": "logprobs 1"}, ["m0"]),
        ({}, {"training": "a"}, ["m0", "m0#2"]),
        ({"training": "a"}, {"training": "b"}, ["m0", "m0#2"]),
        ({"training": "a"}, {"training": "b", "seed": 2}, ["m0"]),
        ({"training": "a"}, {"training": "b", "variant": "shots"}, ["m0"]),
        ({"training": "a"}, {"code": None}, ["m0"]),
        ({"training_rows": 9, "frozen": "a"}, {"training_rows": 9, "frozen": "b"}, ["m0", "m0#2"]),
    ],
)
def test_what_makes_another_model(one, other, models):
    merged = merge([part(1, **one), part(1, **other)])
    assert sorted({setup.model for setup in merged.manifest.setups}) == models


def test_answers_of_an_earlier_revision_join_a_later_one_only_if_they_are_the_same():
    def read(revision, server="vllm", **changes):
        identity = Identity(server=server, id="m")
        results = part(1, readout="logprobs", code=f"logprobs {revision}", identity=identity)
        own = {"readout": "logprobs", "label_mass": 1.0, **changes}
        return replace(results, rows=[replace(row, **own) for row in results.rows])

    unseen = read(1, probabilities=[1.0, 0.0, 0.0])
    assert len(names(merge([read(1), read(2)]))) == len(names(merge([read(1), unseen]))) == 1
    assert [setup.code for setup in merge([read(2), read(1)]).manifest.setups] == ["logprobs 2"]
    for parts in ([unseen, read(2)], [read(1), read(3)], [read(1, "mlx_lm"), read(2, "mlx_lm")]):
        assert len(names(merge(parts))) == 2


def test_replies_stand_in_for_a_digest_with_room_for_rounding():
    def heard(shift):
        replies = None if shift is None else [{"a": -1 - shift, "b": -2 + shift}] * 5
        return part(1, identity=Identity(server="generic", id="m", replies=replies))

    assert list(names(merge([heard(None), heard(0), heard(0.01)]))) == ["m0 (json)"]
    assert list(names(merge([heard(0), heard(0.9)]))) == ["m0 (json)", "m0#2 (json)"]


def test_variants_of_one_name_are_told_apart_by_their_whole_wording(project):
    task = Path("conf/task/colours.yaml")
    own = task.read_text("utf-8")
    for description in ("the sky", "the sea"):
        task.write_text(f"{own}variants:\n  told:\n    options: {{blue: {description}}}\n", "utf-8")
        project.infer()
    merged = merge(latest())
    assert Counter(row.variant for row in merged.rows) == {None: 12, "told": 12, "told#2": 12}
    assert {row.model for row in merged.rows} == {"alpha"}
    assert list(merged.manifest.tasks["colours"].variants) == ["told", "told#2"]
    assert names(merge([merged, *latest(1)])) == names(merged)


def test_a_model_that_learnt_is_not_the_one_that_did_not(project):
    project.add_colours(60)
    for changes in ({}, {"learn": True, "samples_per_task": 9}, {"learn": True, "race": True}):
        project.infer(**changes)
    merged = merge(parts := latest(3))
    assert Counter(row.model for row in merged.rows) == {"alpha": 60, "alpha#2": len(parts[2].rows)}
    assert merged.manifest.config["race"] and not merged.manifest.partial
    assert {s.model for s in summarise(merged).verdicts[0].standings} == {"alpha", "alpha#2"}


def test_a_cascade_follows_its_members_names(project, server):
    project.add_colours(60)
    project.add_model("beta", server)
    project.set(learn=True)
    project.cli("add-model", "both", "--cascade", "alpha,beta")
    for server.digest in ("d1", "d2"):
        project.infer(models=["alpha", "beta", "both"], samples_per_task=6)
    merged = merge(latest())
    members = {setup.model: setup.members for setup in merged.manifest.setups if setup.members}
    assert members == {"both": ["alpha", "beta"], "both#2": ["alpha#2", "beta#2"]}
    decided = [row for row in merged.rows if row.model in members]
    assert len(decided) == 12 and all(row.decided_by in members[row.model] for row in decided)


@pytest.mark.parametrize("task", [{"costs": [1, 1, 5]}, {"balanced": True}])
def test_a_task_that_is_judged_in_two_ways_is_refused(task):
    with pytest.raises(DataError, match=r"task t (has two sets of miss costs|is balanced)"):
        merge([part(1), part(2, task=task)])


def test_ranks_that_disagree_lose_no_row_and_are_paired_by_example():
    def ranked(results, ranks):
        rows = zip(results.rows, ranks, strict=True)
        return replace(results, rows=[replace(row, rank=rank) for row, rank in rows])

    merged = merge([ranked(part(1, 30), range(30)), ranked(part(2, 40), range(39, -1, -1))])
    assert names(merged) == {"m0 (json)": 30, "m0#2 (json)": 40}
    assert [s.rows for s in summarise(merged).verdicts[0].standings] == [30, 30]


@pytest.mark.parametrize("race", [False, True])
def test_a_stopped_run_is_complete_with_its_rerun(project, server, race):
    project.add_model("beta", server)
    server.script = lambda request, _: Raw(503) if len(server.measured) > 5 else None
    with pytest.raises(BakeoffError):
        project.infer(race=race)
    server.script = None
    project.infer(race=race, models=["alpha"])
    project.infer(race=race)
    stopped, alpha, rerun = latest(3)
    for parts in ([stopped, rerun], [rerun, stopped], [merge([stopped, alpha]), rerun]):
        merged = merge(parts)
        assert not merged.manifest.partial and names(merged) == names(rerun)
        assert sorted(merged.manifest.setups, key=str) == sorted(rerun.manifest.setups, key=str)
    lacking = merge([stopped, alpha]).manifest
    assert lacking.partial and lacking.expected_results == (None if race else 24)
    assert [setup.model for setup in lacking.setups] == ["alpha", "beta"]


def test_a_pilot_is_one_until_its_full_run_joins_it(project):
    project.infer(limit=3)
    project.infer(trial=2)
    project.infer()
    pilot, other, full = latest(3)
    assert merge([pilot, other]).manifest.limit == 3 and not merge([pilot, full]).manifest.limit


def test_a_candidate_with_no_rows_stays_listed():
    impossible = part(1, model="m1", checks=Checks(readout="json", impossible="why"), code=None)
    merged = merge([replace(impossible, rows=[]), part(2)])
    assert [(s.model, s.impossible) for s in merged.manifest.setups] == [
        ("m1", "why"),
        ("m0", None),
    ]
