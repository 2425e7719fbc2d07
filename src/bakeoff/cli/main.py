"""The command line. Each command's module is imported only when it runs, so --help is quick."""

import argparse
import importlib
from typing import Any

import bakeoff

_MANY = ("settings", "folders", "files", "inputs", "winners")
RUN_HELP = "a results folder, a run's id, latest or previous"


def main() -> None:
    arguments = parse()
    from bakeoff import command

    command.run(lambda: dispatch(arguments), 2 if arguments.handler == "gate.gate" else None)


def parse(words: list[str] | None = None) -> argparse.Namespace:
    arguments, rest = (root := _parser()).parse_known_args(words)
    # argparse takes positional arguments in one go only, and users put flags between them.
    many = next((name for name in _MANY if name in arguments), None)
    if rest and (not many or any(word.startswith("--") for word in rest)):
        root.error(f"unrecognized arguments: {' '.join(rest)}")
    if many:
        setattr(arguments, many, getattr(arguments, many) + rest)
    return arguments


def dispatch(arguments: argparse.Namespace) -> int:
    module, _, function = arguments.handler.partition(".")
    return getattr(importlib.import_module(f"bakeoff.cli.{module}"), function)(arguments) or 0


def _parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(prog="bakeoff", description=bakeoff.__doc__)
    root.add_argument("--version", action="version", version=bakeoff.__version__)
    commands = root.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, handler: str, text: str) -> Any:
        added = commands.add_parser(name, help=text, description=text)
        added.set_defaults(handler=handler)
        return added.add_argument

    add = command("init", "project.init", "make a project folder")
    add("folder", nargs="?", default=".", metavar="DIR")

    add = command("run", "project.run", "save settings, run the pipeline, print the verdict")
    add("settings", nargs="*", metavar="KEY=VALUE", help="changes to params.yaml")
    add("--preset", metavar="NAME", help="start from conf/preset/NAME.yaml")
    add("--limit", type=_positive, metavar="N", help="a pilot on N examples; saves no setting")

    add = command("add-model", "models.add_model", "add a served model, a GGUF file or a cascade")
    add("name")
    _server_flags(add)
    add("--gguf", metavar="FILE", help="a local file, or OWNER/REPO/FILE.gguf on the hub")
    add("--embedding", action="store_true", help="ask /v1/embeddings, and fit a head on that")
    add("--cascade", metavar="FIRST,THEN", help="ask THEN only where FIRST is unsure")
    add("--force", action="store_true", help="replace a model of that name")

    add = command("add-task", "tasks.add_task", "add a task from your own table")
    add("name")
    add("file", help="CSV, TSV, JSON, JSON Lines, Parquet or xlsx")
    add(
        "--text",
        required=True,
        action="append",
        metavar="COLUMN",
        help="a name, or a number from 1; repeat for several",
    )
    add("--label", required=True, metavar="COLUMN")
    add("--question", required=True, metavar="TEXT", help="{COLUMN} quotes a cell of the row")
    add("--type", choices=["choice", "noul", "yesno", "score"], help="inferred where it is plain")
    add(
        "--levels",
        metavar="A,B,C",
        help="a score's levels, lowest first, or a choice's options; they can name numbers",
    )
    add("--id", metavar="COLUMN", help="your own ids, which appear in results")
    add("--baseline", metavar="COLUMN", help="the present system's answers")
    add("--skip-invalid", action="store_true", help="leave out rows that cannot be scored")
    add("--max-chars", type=_positive, metavar="N", help="leave out longer texts")
    add("--encoding", help="of a text file, if not UTF-8")
    add(
        "--miss-cost",
        action="extend",
        nargs="+",
        default=[],
        metavar="LABEL=N",
        help="what missing a label costs, where others cost 1; or `balanced`",
    )
    add("--force", action="store_true", help="replace a task of that name")

    add = command("add-variant", "tasks.add_variant", "add another wording of a task to the field")
    add("task")
    add("name")
    add("--question", metavar="TEXT")
    add("--shots", type=_positive, metavar="N", help="examples a label, from the training rows")
    add("--force", action="store_true", help="replace a variant of that name")

    add = command("report", "results.report", "rescore or merge results folders")
    add("folders", nargs="+", metavar="DIR", help=RUN_HELP)
    add("--out", metavar="DIR")

    add = command("gate", "gate.gate", "exit 1 on a real regression, 2 on an error")
    add("old", help=f"{RUN_HELP}, or a baseline file")
    add("new", help="the same")
    add("--old-model", metavar="NAME")
    add("--new-model", metavar="NAME")
    add("--old-variant", metavar="NAME", help="if only one is given, the other is the task's own")
    add("--new-variant", metavar="NAME")
    add("--max-slowdown", type=_ratio, metavar="RATIO", help="1.2 allows 20%% more time")

    add = command("baseline", "gate.baseline", "write a small file for `gate`, with no text")
    add("run", nargs="?", default="latest", help=RUN_HELP)
    add("--out", default="baseline.json", metavar="FILE")

    command("runs", "runs.list_runs", "list the kept runs")

    add = command("errors", "mistakes.errors", "write the rows got wrong to a CSV file")
    add("run", nargs="?", default="latest", help=RUN_HELP)
    add("--out", default="errors.csv", metavar="FILE")

    add = command("show", "show.show", "print the exact request for one row")
    add("example", help="a row's id, as in errors.csv")
    add("settings", nargs="*", metavar="KEY=VALUE", help="where the run differed from params.yaml")
    add("--model", metavar="NAME")
    add("--readout")
    add("--variant", metavar="NAME")
    add("--words", type=int, metavar="N", help="background words")
    add("--send", action="store_true", help="also send it, and print the raw reply")

    add = command("export", "deploy.export", "write the winner as one file")
    add("run", nargs="?", default="latest", help=RUN_HELP)
    add("--task", metavar="NAME")
    add("--model", metavar="NAME", help="instead of the verdict's")
    add("--readout")
    add("--variant", metavar="NAME", help="'' for the task's own wording")
    add("--out", default="winner.json", metavar="FILE")

    add = command("decide", "deploy.decide", "apply an exported winner; prints JSON Lines")
    add("winner", metavar="FILE")
    add("inputs", nargs="*", metavar="INPUT", help="texts or table files; default: standard input")
    add("--text", action="append", default=[], help="a text, even if a file has that name")
    add("--table", action="append", default=[], metavar="FILE")
    add("--out", metavar="FILE.csv", help="write the table with its answers; a rerun resumes")
    add(
        "--column",
        action="append",
        default=[],
        metavar="TASKS=YOURS",
        help="your table's name for one of the task's columns",
    )
    add("--encoding", help="of a text file, if not UTF-8")
    _in_flight_flag(add)

    add = command("serve", "deploy.serve", "answer over HTTP with exported winners")
    add("winners", nargs="+", metavar="WINNER")
    add("--host", default="127.0.0.1", help="any other than loopback needs BAKEOFF_SERVE_KEY")
    add("--port", type=int, default=8090)
    _in_flight_flag(add)

    command("speed", "speed.speed", "LocalScore's speed test, on any runtime")
    _speed_flags(commands.choices["speed"])

    add = command("leaderboard", "speed.leaderboard", "one page from speed results")
    add("files", nargs="+", metavar="FILE", help="JSON output of `bakeoff speed` or of LocalScore")
    add("--out", default="leaderboard.html", metavar="PAGE")
    return root


def _in_flight_flag(add: Any) -> None:
    text = "requests that a server gets at once; its batching may then change answers"
    add("--in-flight", type=_positive, metavar="N", help=text)


def _server_flags(add: Any) -> None:
    add("--url", help="a running server")
    add("--id", help="the model's id there; leave it out to list them")
    add("--server", metavar="KIND", help="a name under conf/server, if it is not recognised")
    add("--key-env", metavar="NAME", help="the variable that holds its key")


def _speed_flags(speed: argparse.ArgumentParser) -> None:
    add = speed.add_argument
    add("file", nargs="?", metavar="MODEL", help="a GGUF file, or the name of a project's model")
    add("-m", "--model", help="the same")
    _server_flags(add)
    add("--quick", action="store_true", help="estimate the nine scenarios from short probes")
    add("-o", "--output", choices=["console", "md", "csv", "json"], default="console")
    add("-v", "--verbose", action="store_true", help="show the engine's log")
    add("--reps", type=_positive, default=1, metavar="N", help="repetitions of each scenario")
    add("-e", "--extended", dest="reps", action="store_const", const=4, help="4 repetitions")
    add("--long", dest="reps", action="store_const", const=16, help="16 repetitions")

    add = speed.add_argument_group("the embedded engine").add_argument
    add("-g", "--gpu", choices=["auto", "amd", "apple", "nvidia", "disabled"])
    add("-c", "--cpu", dest="gpu", action="store_const", const="disabled", help="use no GPU")
    add("-i", "--gpu-index", type=int, metavar="N")
    add("--list-gpus", action="store_true")
    add("--threads", type=_positive, metavar="N")
    add("--batch", type=_positive, metavar="N", help="default 2048")
    add("--micro-batch", type=_positive, metavar="N", help="default 512")
    add("--flash-attention", action="store_const", const=True, help="default off")

    submission = speed.add_argument_group("submission, only to a site that you name")
    submission.add_argument("--submit-url", metavar="URL", help="or set BAKEOFF_SUBMIT_URL")
    submission.add_argument(
        "--accelerator", metavar="NAME", help="the GPU that a server uses, or cpu"
    )
    add = submission.add_mutually_exclusive_group().add_argument
    add("-y", "--send-results", action="store_true", help="send without asking")
    add("-n", "--no-send-results", action="store_true", help="never send")


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("must be a whole number, 1 or more")
    return int(text)


def _ratio(text: str) -> float:
    if not 0 < float(text) < 1000:
        raise argparse.ArgumentTypeError("must be a ratio such as 1.2")
    return float(text)
