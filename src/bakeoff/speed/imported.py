"""Read speed results for a leaderboard: ours, and LocalScore's own output."""

import json
from pathlib import Path
from typing import Annotated, Any

import msgspec

from bakeoff import files
from bakeoff.errors import DataError
from bakeoff.records import check_format
from bakeoff.speed import score

Rate = Annotated[float, msgspec.Meta(gt=0, lt=1e12)]


class _Result(msgspec.Struct):
    name: str
    model_name: str
    prompt_tps: Rate
    gen_tps: Rate
    ttft_ms: Rate
    model_quant_str: str | None = None


class _Document(msgspec.Struct):
    runtime_info: dict[str, Any]
    system_info: dict[str, Any]
    accelerator_info: dict[str, Any]
    results: list[_Result]
    bakeoff: dict[str, Any] = {}


class Entry(msgspec.Struct, frozen=True):
    model: str
    runtime: str
    hardware: str
    method: str
    summary: dict[str, float]


def read(path: Path) -> Entry:
    """LocalScore prints progress before its JSON and a banner after it, but no score."""
    text = files.read_text(path)
    start = text.rfind("{", 0, max(0, text.find('"runtime_info"')))
    for offset in dict.fromkeys([text.find("{"), start]):
        try:
            found = json.JSONDecoder(strict=False).raw_decode(text, max(0, offset))[0]
            document = msgspec.convert(found, _Document, strict=False)
            break
        except ValueError as error:
            problem = error
    else:
        raise DataError(f"{path} holds no speed result in JSON (`-o json` writes one): {problem}.")
    own = document.bakeoff
    check_format(own.get("format_version", score.DOCUMENT_VERSION), path, score.DOCUMENT_VERSION)
    if sorted(result.name for result in document.results) != sorted(
        map(score.name, score.SCENARIOS)
    ):
        raise DataError(f"{path} does not have each of the nine scenarios, so it has no score.")
    first, runtime = document.results[0], document.runtime_info
    cpu = document.system_info.get("cpu_name")
    method = ["over HTTP" if own else "in process", *score.caveats(own)]
    return Entry(
        model=f"{first.model_name} {first.model_quant_str or ''}".strip(),
        runtime=f"{runtime.get('name')} {runtime.get('version') or ''}".strip(),
        hardware=str(
            document.accelerator_info.get("name")
            or (f"unknown device beside {cpu}" if cpu else own.get("machine", "unknown"))
        ),
        method=", ".join(method),
        summary=score.summary([(r.prompt_tps, r.gen_tps, r.ttft_ms) for r in document.results]),
    )
