"""errors and show: the two commands that put source text in front of the user."""

import csv
import io
import json
import re
import subprocess
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

from bakeoff import files
from bakeoff.console import say
from bakeoff.errors import ConfigError, DataError, Refused
from bakeoff.measure import journal, locks, preflight
from bakeoff.measure.ask import Asker, Method, new_nonce
from bakeoff.measure.interrupt import pause
from bakeoff.measure.job import Work
from bakeoff.measure.sighting import sight
from bakeoff.pipeline import jobs, plan
from bakeoff.project import dial
from bakeoff.records import KEY_FIELDS, Checks, Example, Results, Row, key_of
from bakeoff.scoring.pairing import group
from bakeoff.servers.dialects import dialect
from bakeoff.servers.serving import serve
from bakeoff.store import merge, runs
from bakeoff.text import printable, spreadsheet_cell


def errors(arguments: Namespace) -> None:
    out = Path(arguments.out).resolve()
    if any((parent / "results.jsonl").exists() for parent in out.parents):
        raise ConfigError("This file holds source text, so it cannot go into a results folder.")
    results = merge.load(runs.resolve(arguments.run))
    examples = _examples(results)
    columns = {key: own[0] for key, own in group(results.rows, key_of).items()}
    varied = [f for f in KEY_FIELDS[3:] if len({getattr(key, f) for key in columns}) > 1]
    header = ["id", "task", "question", "text", "gold", "missed"]
    for key, row in columns.items():
        name = " ".join([str(row.candidate), *(f"{f}={getattr(key, f)}" for f in varied)])
        header += [f"{name} answer", f"{name} confidence"]

    by_example = group(results.rows, lambda row: row.example_id)
    missed = [own for own in by_example.values() if not all(row.correct for row in own)]
    # Where candidates confidently agree against the label, the label is often at fault.
    missed.sort(key=lambda own: -sum(_confidence(r) or 0 for r in own if not r.correct) / len(own))
    lines: list[list[object]] = [[*header]]
    for own in missed:
        first, example = own[0], examples.get(own[0].example_id)
        unchanged = example and first.text_hash in (None, example.text_hash)
        texts = (
            [example.question.text, example.text] if example and unchanged else ["", "(changed)"]
        )
        line: list[object] = [first.example_id, first.task, *texts, first.labels[first.gold]]
        line.append(f"{sum(not row.correct for row in own)} of {len(own)}")
        answers = {key_of(row): row for row in own}
        for key in columns:
            line += _answer(answers[key]) if key in answers else ["", ""]
        lines.append(line)

    if out.exists() and not out.read_bytes().startswith(",".join(header[:6]).encode("utf-8-sig")):
        raise ConfigError(f"{out} exists and is no list of errors; choose another --out.")
    csv.writer(text := io.StringIO()).writerows(map(spreadsheet_cell, line) for line in lines)
    files.write(out, text.getvalue().encode("utf-8-sig"))  # Excel needs the mark to read UTF-8
    _keep_out_of_git(out)
    print(f"{len(missed):,} of {len(by_example):,} rows were missed at least once: {out}")


def _confidence(row: Row) -> float | None:
    return row.probabilities[row.prediction or 0] if row.probabilities else None


def _answer(row: Row) -> list[object]:
    if (confidence := _confidence(row)) is None:
        return [f"(no answer: {row.error})", ""]
    return [row.labels[row.prediction or 0], round(confidence, 4)]


def _examples(results: Results) -> dict[str, Example]:
    """The run's rows, drawn again, since results hold no text."""
    sizes = group(results.rows, lambda row: row.task)
    most = max(len({row.example_id for row in own}) for own in sizes.values())
    size = results.manifest.config.get("samples_per_task", most)
    found: dict[str, Example] = {}
    for seed in {row.seed for row in results.rows}:
        changes = {"tasks": list(sizes), "samples_per_task": size, "background_words": [0]}
        drawn = plan.make(dial.applied(changes | ({} if seed is None else {"seed": seed}))).draw()
        found |= {example.id: example for example in drawn.examples}
    return found


def _keep_out_of_git(path: Path) -> None:
    def git(*words: str) -> str:
        done = subprocess.run(["git", *words], cwd=path.parent, capture_output=True, check=True)
        return done.stdout.decode().strip()

    with suppress(OSError, subprocess.CalledProcessError):  # no git, or no repository
        if git("ls-files", "--others", "--exclude-standard", "--", f":(literal){path.name}"):
            pattern = re.sub(
                r"[\\*?\[ ]", r"\\\g<0>", git("rev-parse", "--show-prefix") + path.name
            )
            exclude = path.parent / git("rev-parse", "--git-path", "info/exclude")
            exclude.parent.mkdir(exist_ok=True)
            with exclude.open("a", encoding="utf-8") as file:
                file.write(f"\n/{pattern}\n")


def show(arguments: Namespace) -> None:
    changes = dial.parse_settings(arguments.settings)
    flags = {
        "models": arguments.model,
        "readouts": arguments.readout,
        "background_words": arguments.words,
    }
    planned = plan.make(dial.applied(changes | {k: [v] for k, v in flags.items() if v is not None}))
    if len(planned.params.models) > 1:
        raise ConfigError(f"Give --model, one of {', '.join(planned.params.models)}.")
    job = jobs.jobs_of(planned, sample := planned.draw())[0]
    wanted = arguments.example
    found = [e for e in sample.examples if wanted in (e.id, e.id.removeprefix(f"{e.task}:"))]
    if len(found) != 1:
        close = ", ".join(example.id for example in (found or sample.examples)[:3])
        raise DataError(f"'{wanted}' names no one row of the sample; its ids look like {close}.")
    example, model, settings = found[0], job.model, job.params.request
    state = example.states[job.params.background_words[0]]
    nonce = new_nonce() if job.policy == "bust-prefix" else None
    with journal.opened(model.name) as opened:
        checks = Work(job, opened, sight(model)).checks

    if not arguments.send:
        readout = "logprobs" if job.readout == "auto" else job.readout
        checks = checks or Checks(
            readout=readout, top_logprobs=dialect(model.server.kind).top_logprobs
        )
        method = Method(model, checks, settings, nonce)
        path, body = method.request(next(method.steps(example.question, state)), example.seed)
        say(f"POST {path}")
        _print_json(body)
        return
    with locks.machine(f"asking {model.name}"), serve(model, policy=job.policy) as served:
        checks = checks or preflight.check_model(served, job.readout, settings, pause)
        asker = Asker(served.client, Method(model, checks, settings, nonce))
        try:
            asker.ask(example.question, state, example.seed)
        except Refused as refusal:
            raise Refused(f"{refusal} It said: {refusal.detail}") from None
        finally:
            for request, reply in asker.transcript:
                say("Request:")
                _print_json(json.loads(request))
                if reply:
                    say("Reply:")
                    print(
                        printable(served.client.redact(reply.decode(errors="replace"))), flush=True
                    )


def _print_json(value: object) -> None:
    text = json.dumps(value, indent=2, ensure_ascii=False)
    print(
        "".join(c if c.isprintable() or c == "\n" else json.dumps(c)[1:-1] for c in text),
        flush=True,
    )
