"""A speed result in LocalScore's JSON and CSV layouts."""

import csv
import io
import platform
from collections.abc import Mapping, Sequence
from statistics import fmean, stdev
from typing import Any

from bakeoff.config import Model
from bakeoff.measure import machine
from bakeoff.records import Identity
from bakeoff.servers import engine
from bakeoff.servers.dialects import dialect
from bakeoff.speed import score
from bakeoff.speed.score import Timing
from bakeoff.text import spreadsheet_cell

Document = dict[str, Any]
COLUMNS = (
    "build_commit", "build_number", "model_name", "model_quant_str", "model_params_str",
    "model_filename", "model_type", "model_size", "model_n_params", "n_prompt", "n_gen",
    "test_time", "avg_time_ms", "stddev_time_ms", "prompt_tps", "prompt_tps_watt",
    "prompt_tps_stddev", "gen_tps", "gen_tps_watt", "gen_tps_stddev", "name", "power_watts",
    "ttft_ms", "main_gpu",
)  # fmt: skip


def build(
    model: Model,
    identity: Identity,
    facts: Mapping[str, Any],
    timings: Mapping[tuple[int, int], Sequence[Timing]],
    *,
    quick: bool,
    failure: str | None = None,
) -> Document:
    """`facts` are the loaded model's size, parameters and so on, where its server tells them."""
    gpu = engine.chosen_gpu(model.engine) if model.embedded else None
    parameters = facts.get("n_params")
    quantization = identity.quantization or facts.get("ftype")
    shared = {
        "build_commit": facts.get("commit"),
        "build_number": facts.get("build"),
        "model_name": identity.id.removesuffix(".gguf"),
        "model_quant_str": quantization,
        "model_params_str": _rounded(parameters) if parameters else None,
        "model_filename": identity.id,
        "model_type": f"{_rounded(parameters)} {quantization}"
        if parameters and quantization
        else None,
        "model_size": facts.get("size"),
        "model_n_params": parameters,
        "main_gpu": gpu.index if gpu else None,
    }
    results = [_result(shared, scenario, runs) for scenario, runs in timings.items()]
    rates = [(r["prompt_tps"], r["gen_tps"], r["ttft_ms"]) for r in results]
    system, accelerator = _hardware(model, gpu)
    everything = [timing for runs in timings.values() for timing in runs]
    return {
        "runtime_info": {
            "name": "xllamacpp" if model.embedded else dialect(identity.server).title,
            "version": identity.server_version,
            "commit": facts.get("commit"),
        },
        "system_info": system,
        "accelerator_info": accelerator,
        "results": results,
        "results_summary": score.summary(rates) if len(rates) == len(score.SCENARIOS) else None,
        "bakeoff": {
            "format_version": score.DOCUMENT_VERSION,
            "model": model.name,
            "machine": machine.name(model),
            "estimate": quick,
            "timing_source": sorted({timing.source for timing in everything}),
            "short_replies": facts.get("short_replies", False),
            "lower_bound": any(score.LOWER_BOUND in timing.source for timing in everything),
            "busy": any(timing.busy for timing in everything),
            "power_sources": facts.get("power_sources", []),
            "settings": identity.settings,
            "failure": failure,
        },
    }


def named_accelerator(name: str) -> Document:
    """The device behind a server, on the user's word."""
    if name.lower() != "cpu":
        return {"name": name, "manufacturer": None, "memory_gb": None, "type": "GPU"}
    facts = machine.facts()
    return {
        "name": facts["cpu"],
        "manufacturer": None,
        "memory_gb": facts["memory_gb"],
        "type": "CPU",
    }


def as_csv(document: Document) -> str:
    text = io.StringIO()
    rows = ([spreadsheet_cell(result[name]) for name in COLUMNS] for result in document["results"])
    csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n").writerows(rows)
    return f"{','.join(COLUMNS)}\n{text.getvalue()}"


def _result(shared: Mapping[str, Any], scenario: Sequence[int], runs: Sequence[Timing]) -> Document:
    def mean(field: str) -> float:
        return fmean(getattr(run, field) for run in runs)

    def spread(field: str) -> float | None:
        return stdev(getattr(run, field) for run in runs) if len(runs) > 1 else None

    watts = mean("watts") if all(run.watts for run in runs) else None
    values = {
        **shared,
        "n_prompt": round(mean("n_prompt")),
        "n_gen": round(mean("n_gen")),
        "test_time": runs[0].measured_at,
        "avg_time_ms": mean("total_ms"),
        "stddev_time_ms": spread("total_ms"),
        "name": score.name(scenario),
        "power_watts": watts,
        "ttft_ms": mean("ttft_ms"),
    }
    for rate in ("prompt_tps", "gen_tps"):
        values[rate] = mean(rate)
        values[f"{rate}_stddev"] = spread(rate)
        values[f"{rate}_watt"] = mean(rate) / watts if watts else None
    return {
        **{name: values[name] for name in COLUMNS},
        "ttft_stddev_ms": spread("ttft_ms"),
        "samples_ns": [round(run.total_ms * 1e6) for run in runs],
    }


def _hardware(model: Model, gpu: engine.Gpu | None) -> tuple[Document, Document]:
    facts = machine.facts()
    system = {
        "cpu_name": facts["cpu"],
        "cpu_arch": facts["architecture"],
        "ram_gb": facts["memory_gb"],
        "kernel_type": facts["system"],
        "kernel_release": facts["release"],
        # Not the kernel's version string, which can name the user and host that built it.
        "version": platform.mac_ver()[0] or platform.win32_ver()[1] or facts["release"],
    }
    # A server does not say which device it uses.
    device: Document = dict.fromkeys(("name", "manufacturer", "memory_gb", "type"))
    if gpu:
        device = named_accelerator(gpu.name) | {
            "manufacturer": gpu.maker,
            "memory_gb": gpu.memory_gb,
        }
    elif model.embedded:
        device = named_accelerator("cpu")
    return dict.fromkeys(system) if machine.is_remote(model) else system, device


def _rounded(parameters: int) -> str:
    return f"{parameters / 1e9:.1f}B" if parameters >= 1e9 else f"{parameters / 1e6:.0f}M"
