import csv
import io
import json
import sys
import types
from pathlib import Path

import pytest
from fake_server import Raw, text_of

from bakeoff import plan
from bakeoff.config import Model, Server
from bakeoff.errors import ConfigError, DataError, ServerFault, SetupError
from bakeoff.measure.power import Meter
from bakeoff.measure.sighting import Sighting
from bakeoff.records import Identity
from bakeoff.servers import engine
from bakeoff.servers.identity import connect
from bakeoff.servers.serving import Served
from bakeoff.speed import quick, score, session, stream, submit
from bakeoff.speed.runner import Runner
from bakeoff.stages import speed as stage


@pytest.mark.parametrize(
    ("means", "expected"),
    [
        ((3552.260062, 103.101197, 357.877564), 1007.7311),
        ((2005.328495, 59.943200, 640.390159), 572.5678),
        ((14061.091384, 330.012790, 94.525489), 3661.5668),
        ((1203.614118, 80.445292, 1001.872356), 458.9075),
        ((607.314290, 51.570724, 1994.348180), 250.4217),
        ((265.810436, 14.275531, 5575.048065), 87.9641),
    ],
)
def test_the_formula_gives_localscores_published_scores(means, expected):
    assert score.formula(*means) == pytest.approx(expected, abs=1e-4)


def test_means_are_taken_before_the_formula():
    totals = score.summary([(100, 10, 1000), (300, 30, 3000)])
    assert totals["performance_score"] == pytest.approx(10 * (200 * 20 / 2) ** (1 / 3))


@pytest.mark.parametrize("kind", ["llamacpp", "ollama"])
@pytest.mark.parametrize(("chunk", "timings"), [(1, True), (1, False), (4, False), (5, False)])
def test_known_rates_are_recovered(serve, monkeypatch, kind, chunk, timings):
    """On a simulated clock, which a busy machine cannot upset. benchmarks/ uses the real one."""
    server = serve(kind, rates=(500, 40), chunk=chunk, timings=timings)
    clock = [0.0]

    def events(path, content, timeout_s):
        start = clock[0]
        for due, event in server.stream_events(json.loads(content)):
            clock[0] = start + due + 0.0005
            yield event

    model = Model("alpha", Server(kind, server.url), "alpha")
    monkeypatch.setattr(stream, "time", types.SimpleNamespace(perf_counter=lambda: clock[0]))
    with connect(model) as client:
        client.stream = events
        runner = Runner(Served(model, client), Meter({}))
        for n_prompt, n_gen in score.SCENARIOS:
            timing = runner.run(n_prompt, n_gen)
            assert (timing.n_prompt, timing.n_gen) == (n_prompt, n_gen)
            assert (timing.prompt_tps, timing.gen_tps) == pytest.approx((500, 40), rel=0.03)
            assert timing.ttft_ms == pytest.approx(2 * n_prompt + 25 * (chunk - 1), rel=0.03)
            assert timing.source == ("server" if timings and kind == "llamacpp" else "client")


@pytest.mark.parametrize("pieces", [1, 64])
@pytest.mark.parametrize("phases", ["true", "of the stream", None])
def test_a_model_that_writes_whole_blocks_gets_a_score(serve, monkeypatch, phases, pieces):
    clock = [0.0]

    def events(path, content, timeout_s):
        request = json.loads(content)
        prompt, count = len(text_of(request).split()), request["max_tokens"]
        clock[0] += prompt / 500
        for sent in range(0, count, 256):
            clock[0] += (size := min(256, count - sent)) / 100
            for _ in range(pieces):
                clock[0] += 1e-5
                yield {"choices": [{"delta": {"content": "t" * size}}]}
        early = min(256, count) / 100 if phases == "of the stream" else 0
        usage = {"prompt_tokens": prompt, "completion_tokens": count}
        if phases:
            usage["prompt_eval_duration"] = prompt / 500 + early
            usage["generation_duration"] = count / 100 - early
        yield {"choices": [{"finish_reason": "length"}], "usage": usage}

    model = Model("alpha", Server("omlx", serve("omlx").url), "alpha")
    monkeypatch.setattr(stream, "time", types.SimpleNamespace(perf_counter=lambda: clock[0]))
    with connect(model) as client:
        client.stream = events
        runner = Runner(Served(model, client), Meter({}))
        for timing in (runner.run(*scenario) for scenario in score.SCENARIOS):
            if phases == "true":
                assert (timing.prompt_tps, timing.gen_tps) == pytest.approx((500, 100))
            else:
                assert timing.source == score.LOWER_BOUND
                assert 0 < timing.prompt_tps < 500 and 0 < timing.gen_tps < 100


def test_timings_keep_the_key_that_the_first_release_gave_them(monkeypatch):
    monkeypatch.setenv("BAKEOFF_MACHINE", "desk")
    model = Model("alpha", Server("generic", "http://127.0.0.1:1"), "alpha")
    seen = Identity(server="generic", id="alpha", replies=[{"a": 0}])
    keys = [session._key(model, Sighting(seen, None, own), 1, True) for own in (True, False)]
    assert keys[0].startswith("bd5357406bacb14a") and keys[1] != keys[0]


def test_quick_recovers_rates_that_fall_with_depth():
    def truth(n_prompt, n_gen):
        prompt_s = 0.01 + n_prompt * (2e-3 + 4e-7 * n_prompt)
        return score.Timing(
            n_prompt=n_prompt,
            n_gen=n_gen,
            prompt_tps=n_prompt / prompt_s,
            gen_tps=1 / (6e-3 + 3e-6 * (n_prompt + n_gen / 2)),
            ttft_ms=prompt_s * 1000,
            total_ms=0,
            source="server",
        )

    probes = [truth(*lengths) for lengths in quick.PROBES]
    for scenario in score.SCENARIOS:
        found, expected = quick.estimate(probes, *scenario), truth(*scenario)
        for name in ("prompt_tps", "gen_tps", "ttft_ms"):
            assert getattr(found, name) == pytest.approx(getattr(expected, name), rel=0.02)


@pytest.fixture
def fast(serve):
    return serve("llamacpp", chunk=4, rates=(200_000, 3000), window=8192)


@pytest.fixture
def speed(starter, fast, monkeypatch):
    """`bakeoff speed`, with replies cut to a sixteenth so that it takes no time."""
    shortened = tuple((n_prompt, max(16, n_gen // 16)) for n_prompt, n_gen in score.SCENARIOS)
    monkeypatch.setattr(score, "SCENARIOS", shortened)
    monkeypatch.setattr(submit, "WAITS_S", (0.01, 0.02))
    return lambda *flags: starter.cli("speed", "--url", fast.url, "--id", "alpha", *flags)


def test_csv_and_json_hold_only_the_data(speed, fast):
    header, *rows = csv.reader(io.StringIO(speed("-o", "csv")))
    assert (len(header), header[0], header[-1], len(rows)) == (24, "build_commit", "main_gpu", 9)
    result = json.loads(speed("-o", "json", "--reps", 2))
    assert list(result)[:5] == [
        "runtime_info", "system_info", "accelerator_info", "results", "results_summary"
    ]  # fmt: skip
    first = result["results"][0]
    assert first["name"] == "pp1024+tg16" and len(first["samples_ns"]) == 2
    assert first["gen_tps_stddev"] > 0 and first["build_number"] == 7
    prefixes = [tuple(request["prompt"][:4]) for request in fast.requests]
    assert len(set(prefixes)) == len(prefixes) == 10 + 19
    assert all(r["ignore_eos"] and r["cache_prompt"] is False for r in fast.requests)


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b'data: {"choices": [{"text": "a"}]}\n\n',
        b'data: {"error": "failed"}\n\n',
        b'data: {"choices": [{"text": "a", "finish_reason": "stop"}]}\n\n',
    ],
)
def test_a_bad_stream_leaves_no_score(speed, fast, capsys, body):
    fast.script = lambda *_: Raw(200, body) if len(fast.requests) > 3 else None
    with pytest.raises(ServerFault):
        speed("-o", "json")
    result = json.loads(capsys.readouterr().out)
    assert len(result["results"]) == 2 and result["results_summary"] is None


def test_a_small_window_stops_the_test(speed, fast):
    fast.window = 4096
    with pytest.raises(SetupError, match="larger -c"):
        speed("--quick")


def streamed(server):
    return [request for request in server.requests if request.get("stream")]


def test_the_stage_resumes_by_scenario(starter, fast):
    starter.add_model("alpha", fast)
    starter.set(speed_models=["alpha"])
    fast.script = lambda r, _: Raw(503) if len(streamed(fast)) == 4 and r.get("stream") else None
    with pytest.raises(ServerFault):
        stage.run(plan.from_file())
    for _ in range(2):
        stage.run(plan.from_file())
    assert len(streamed(fast)) == len(quick.PROBES) + 2 + 1  # two warm-ups, one failure


def test_submission_needs_a_site_and_consent_and_is_tried_three_times(
    speed, serve, starter, monkeypatch
):
    with pytest.raises(ConfigError, match="no default site"):
        speed("-y")
    with pytest.raises(SystemExit):
        speed("-y", "-n")
    site = serve(script=lambda *_: {"id": 7} if len(site.requests) % 3 == 0 else Raw(400))
    flags = ("--submit-url", site.url, "--accelerator", "cpu")
    speed(*flags)
    assert "no terminal" in starter.err and not site.requests

    monkeypatch.setenv("BAKEOFF_API_KEY", "sk-model")
    monkeypatch.setattr(
        sys, "stdin", types.SimpleNamespace(isatty=lambda: True, readline=lambda: "y")
    )
    speed(*flags)
    assert "would be sent" in starter.err and f"{site.url}/result/7" in starter.err
    sent = json.dumps(site.requests[-1]) + str(site.headers)
    assert len(site.requests) == 3 and "machine-" not in sent and "sk-model" not in sent
    assert site.requests[-1]["results"][0]["model_params_str"] == "100M"

    site.script = lambda *_: Raw(500)
    with pytest.raises(ServerFault, match="three attempts"):
        speed(*flags, "-y")
    assert len(site.requests) == 6


def test_the_leaderboard_takes_our_files_and_localscores(speed, starter):
    Path("ours.json").write_text(speed("-o", "json"))
    rates = {"model_name": "Llama", "prompt_tps": 1000, "gen_tps": 100, "ttft_ms": 100}
    theirs = {
        "runtime_info": {"name": "llamafile", "version": "0.9.2"},
        "system_info": {},
        "accelerator_info": {"name": "<b>Card</b>"},
        "results": [rates | {"name": score.name(each)} for each in score.SCENARIOS],
    }
    Path("theirs.txt").write_text(f"Loading {{model}}...\n{json.dumps(theirs)}\nScore: {{1000}}\n")
    starter.cli("leaderboard", "ours.json", "theirs.txt", "--out", "page.html")
    page = Path("page.html").read_text("utf-8")
    assert "Llama, on llamafile 0.9.2" in page and "alpha Q4_0, on llama-server" in page
    assert "&lt;b&gt;Card" in page and "<td>1000</td>" in page
    Path("theirs.txt").write_text(json.dumps(theirs | {"results": theirs["results"][1:]}))
    with pytest.raises(DataError, match="nine scenarios"):
        starter.cli("leaderboard", "theirs.txt")


@pytest.mark.parametrize("flags", [("-g", "nvidia"), ("-i", "1")])
def test_a_gpu_that_cannot_be_used_is_an_error(starter, monkeypatch, flags):
    monkeypatch.setattr(engine, "gpus", lambda: [engine.Gpu(0, "Radeon", "amd", 8)])
    with pytest.raises(SetupError, match=r"sees 0: Radeon.*CUDA"):
        starter.cli("speed", "smollm2_135m", *flags)
