"""bakeoff beside lm-evaluation-harness, on the same AG News rows.

python -m benchmarks.peers PEERS_ENV [overhead] [model] [readouts]

PEERS_ENV is a virtual environment with lm-eval[api,hf].
"""

import json
import os
import shutil
import statistics
import sys
import time
from pathlib import Path

import httpx
import yaml

from bakeoff import catalog, plan
from bakeoff.candidates.chat.spec import Chat
from bakeoff.measure.item import Item
from bakeoff.project import dial
from bakeoff.records import Checks, Identity
from bakeoff.scoring.stats import sign_flip_p
from bakeoff.servers import engine
from bakeoff.store import folder, runs
from benchmarks.common import instant_server, project, run, show

REPEATS = 3
BATCH_SIZES = (4, 16)
OFFLINE = {"HF_DATASETS_OFFLINE": "1", "HF_HUB_OFFLINE": "1", "OPENAI_API_KEY": "none"}


def prepare(rows, **changes):
    """Set the project to `rows` AG News rows, and write the same rows out for the peers."""
    settings = {"tasks": ["ag_news"], "samples_per_task": rows, "background_words": [0]}
    dial.save(settings | {"speed_models": [], "learn": False, "race": False} | changes)
    sample = plan.from_file().draw()
    items = [Item(sample.wordings["ag_news"][0], example) for example in sample.examples]
    with Path("rows.jsonl").open("w") as file:
        for item in items:
            gold = item.example.gold
            prompt = f"{item.text}\nIs the topic world, sports, business or science and technology?"
            row = {"id": item.example.id, "text": item.text, "prompt": prompt, "gold": gold}
            print(json.dumps(row | {"label": item.wording.labels[gold]}), file=file)
    return items


def lm_eval_task(**fields):
    task = {"task": "news", "dataset_path": "json", "test_split": "train"}
    task["dataset_kwargs"] = {"data_files": str(Path("rows.jsonl").resolve())}
    Path("lm").mkdir(exist_ok=True)
    Path("lm/news.yaml").write_text(yaml.safe_dump(task | fields))
    return "--tasks news --include_path lm --log_samples --output_path lm_out"


def lm_eval_choices(peers, name, batch):
    """Its seconds on rows.jsonl with one of our checkpoints, and whether each row was right."""
    flags = lm_eval_task(
        output_type="multiple_choice",
        doc_to_text="{{text}}\nTopic:",
        doc_to_target="gold",
        doc_to_choice=["world", "sports", "business", "science"],
        metric_list=[{"metric": "acc"}],
    )
    source = catalog.model(name).checkpoint
    weights = f"pretrained={source.repo},revision={source.commit},dtype=float32"
    shutil.rmtree("lm_out", ignore_errors=True)
    harness = (peers / "lm_eval", f"--model hf --device cpu --model_args {weights}", flags)
    seconds = run(*harness, f"--batch_size {batch}", env=OFFLINE)[0]
    lines = max(Path("lm_out").rglob("samples_*.jsonl")).read_text().splitlines()
    return seconds, {row["doc"]["id"]: int(row["acc"]) for row in map(json.loads, lines)}


def cold(command):
    """The median time of a command that starts with no journal and no DVC cache."""
    times = []
    for _ in range(REPEATS):
        for name in (".bakeoff", "work", "results", ".dvc/cache"):
            shutil.rmtree(name, ignore_errors=True)
        Path("dvc.lock").unlink(missing_ok=True)
        times.append(run(command)[0])
    return statistics.median(times)


def bare_loop(items, url, headers=None):
    """Each call's time when our own requests are sent by httpx alone, and the loop's time."""
    planned = plan.from_file()
    (model,) = planned.asked
    checks = Checks(readout="logprobs", top_logprobs=200 if model.embedded else 20)
    spec = Chat.draft(model, Identity(server="", id=""), checks, planned.params, "shared-prefix")
    requests = [spec.first_request(item.case) for item in items]
    calls = []
    begun = time.perf_counter()
    with (
        httpx.Client(headers=headers, trust_env=False) as http,
        Path("bare.jsonl").open("wb", 0) as out,
    ):
        for path, body in requests:
            start = time.perf_counter()
            reply = http.post(url + path, json=body)
            reply.raise_for_status().json()
            calls.append((time.perf_counter() - start) * 1000)
            out.write(reply.content)
            os.fsync(out.fileno())
    return calls, time.perf_counter() - begun


def overhead(peers):
    with project(), instant_server() as url:
        run(f"bakeoff add-model m0 --url {url} --id m0 --server generic")
        items = prepare(2000, models=["m0"])
        flags = lm_eval_task(
            output_type="generate_until",
            doc_to_text="prompt",
            doc_to_target="label",
            generation_kwargs={"until": ["\n"], "max_gen_toks": 1},
            metric_list=[{"metric": "exact_match"}],
        )
        model = f"model=m0,base_url={url}/v1/chat/completions,num_concurrent=1"
        harness = (peers / "lm_eval", f"--model local-chat-completions --model_args {model}")
        times = [
            run(*harness, "--apply_chat_template", flags, env=OFFLINE)[0] for _ in range(REPEATS)
        ]
        lm_eval = statistics.median(times)
        calls, bare = bare_loop(items, url)
        show("2,000 decisions: lm-eval, bare loop", f"{lm_eval:.1f}, {bare:.1f} s")

        ours = cold("python -m stages.infer")
        figure = f"{ours:.1f} s: {lm_eval / ours:.1f}× lm-eval"
        show("`python -m stages.infer`", figure, "4×", lm_eval / ours >= 4)
        own = statistics.median(row.elapsed_ms for row in folder.read(runs.kept()[-1]).rows)
        ratio = own / statistics.median(calls)
        show("Median `elapsed_ms`", f"{own:.2f} ms: {ratio:.2f}× a bare call", "1.5×", ratio <= 1.5)
        ours = cold("dvc repro")
        show(
            "Cold `dvc repro`",
            f"{ours:.1f} s: {lm_eval / ours:.1f}× lm-eval",
            "3×",
            lm_eval / ours >= 3,
        )


def fastest_settings():
    """Four-bit weights, whole batches, a question as short as the peer's, and options in a fixed
    order so that the shared prefix holds them."""
    for name, old, new in (
        ("model/smollm2_135m", "Q8_0", "Q4_0"),
        ("model/smollm2_135m", "server: embedded", "server: embedded\nengine: {micro_batch: 512}"),
        ("task/ag_news", "What is the topic of the news article?", "Topic?"),
        ("task/ag_news", "shuffle_options: true", ""),
    ):
        path = Path("conf", f"{name}.yaml")
        path.write_text(path.read_text().replace(old, new))


def model(peers):
    with project():
        fastest_settings()
        items = prepare(200, models=["smollm2_135m"], cache_policies=["shared-prefix"])
        run("python -m stages.fetch")
        found = {size: lm_eval_choices(peers, "smollm2_135m", size) for size in BATCH_SIZES}
        times = {size: seconds for size, (seconds, _) in found.items()}
        batch = min(times, key=times.get)
        theirs = found[batch][1]
        figure = (
            f"{times[batch]:.1f} s at batch {batch}, {statistics.mean(theirs.values()):.1%} right"
        )
        show("200 rows on SmolLM2-135M: lm-eval", figure)

        ours = cold("python -m stages.infer")
        rows = folder.read(runs.kept()[-1]).rows
        p = sign_flip_p([theirs[row.example_id] - row.correct for row in rows])
        accuracy = (
            f"{statistics.mean(row.correct for row in rows):.1%} right (p = {p:.2f} for lower)"
        )
        speed_up = times[batch] / ours
        show(
            "bakeoff",
            f"{ours:.1f} s: {speed_up:.2f}× lm-eval, {accuracy}",
            "2×",
            speed_up >= 2 and p > 0.05,
        )
        start = time.perf_counter()
        with engine.running(catalog.model("smollm2_135m")) as (client, _):
            bare_loop(items, client.url, client._headers)
        bare = time.perf_counter() - start
        show(
            "A bare loop, with loading",
            f"{bare:.1f} s; ours {ours / bare - 1:+.0%}",
            "+15%",
            ours < 1.15 * bare,
        )


def readouts(_):
    with project():
        fastest_settings()
        prepare(
            40,
            models=["smollm2_135m"],
            readouts=["json", "logprobs"],
            cache_policies=["shared-prefix"],
        )
        run("python -m stages.infer")
        rows = folder.read(runs.kept()[-1]).rows
        slow, fast = (
            statistics.mean(row.elapsed_ms for row in rows if row.readout == name)
            for name in ("json", "logprobs")
        )
        show(
            "`json` against `logprobs`",
            f"{slow:.0f} and {fast:.0f} ms: {slow / fast:.1f}×",
            "5×",
            slow >= 5 * fast,
        )


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    for part in (overhead, model, readouts):
        if part.__name__ in (sys.argv[2:] or [part.__name__]):
            part(Path(sys.argv[1]).absolute() / "bin")
