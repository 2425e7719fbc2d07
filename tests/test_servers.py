"""Each dialect, and what is checked before anything is measured."""

import json
import re
import time

import pytest
from chatting import on as on
from fake_server import Raw, is_measured, target_of, text_of
from helpers import write_csv

from bakeoff.errors import ConfigError, SetupError
from bakeoff.servers import facts
from bakeoff.servers.client import origin

AUTO = {
    "llamacpp": "logprobs",
    "ollama": "logprobs",
    "lmstudio": "json",
    "vllm": "logprobs",
    "sglang": "logprobs",
    "omlx": "json",
    "mlx_lm": "logprobs",
    "systemone": "systemone",
    "generic": "logprobs",
}


@pytest.mark.parametrize("kind", AUTO)
def test_each_kind_is_recognised_and_measured(starter, on, kind):
    server = on(kind)
    rows = starter.infer()
    assert starter.read("manifest.json")["setups"][0]["identity"]["server"] == kind
    assert {row["readout"] for row in rows} == {AUTO[kind]} and len(rows) == 12
    for row in rows:
        assert row["probabilities"][row["gold"]] == pytest.approx(0.9)
    if kind != "systemone":
        request = server.measured[0]
        assert request["reasoning_effort"] == "none" and request["temperature"] == 0
        assert request["chat_template_kwargs"] == {"enable_thinking": False}


@pytest.mark.parametrize("ending", ["", "/", "/v1", "/v1/", "/v1/chat/completions"])
def test_an_address_may_be_written_in_any_usual_way(ending):
    assert origin(f"http://box:81{ending}") == origin(f"box:81{ending}") == "http://box:81"


def test_a_password_in_an_address_is_refused_without_being_repeated():
    with pytest.raises(ConfigError) as caught:
        origin("http://me:hunter2@box")
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("flags", [(), ("--id", "gamma")])
def test_add_model_lists_the_ids_on_offer(starter, server, flags):
    with pytest.raises(SetupError, match="its ids are alpha, beta"):
        starter.cli("add-model", "mine", "--url", server.url, *flags)
    assert not (starter.root / "conf/model/mine.yaml").exists()


def test_all_missing_models_are_named_before_the_first_request(project, serve):
    other = serve("omlx", ["beta", "gamma", "delta", "epsilon"])
    project.add_model("beta", other)
    project.add_model("gamma", other)
    other.models = ["delta", "epsilon"]
    with pytest.raises(SetupError, match=r"(?s)beta: .*offers delta, epsilon.*gamma: "):
        project.infer()
    assert not (project.root / "runs").exists()


def test_a_server_that_is_still_loading_is_waited_for(project, server):
    ready, busy = server.get, [Raw(503)]
    server.get = lambda path: busy.pop() if busy else ready(path)
    assert len(project.infer()) == 12


def test_a_model_that_is_no_longer_served_is_replayed_with_its_date(project, server):
    rows = project.infer()
    server.stop()
    assert project.infer() == rows
    assert rows[0]["measured_at"][:10] in project.read("report.md")
    with pytest.raises(SetupError, match="Nothing answers"):
        project.infer(trial=2)


@pytest.mark.parametrize("kind", ["ollama", "llamacpp", "sglang"])
def test_swapped_weights_are_measured_again(starter, on, kind):
    server = on(kind)
    starter.infer()
    server.digest = "d2"
    starter.infer()
    assert len(server.measured) == 24


def test_weights_swapped_during_a_run_leave_no_answer_behind(project, server):
    def swap(request, reply):
        server.digest = "d2" if len(server.measured) >= 5 else "d1"

    server.script = swap
    with pytest.raises(SetupError, match="changed during the run"):
        project.infer()
    server.script, server.digest = None, "d1"
    project.infer()
    assert "12 answers new" in project.out


def test_only_listed_omlx_settings_are_recorded(starter, on, monkeypatch, tmp_path):
    saved = {"models": {"alpha": {"force_sampling": True, "top_k": 5, "api_key": "sk-private"}}}
    (tmp_path / "settings.json").write_text(json.dumps(saved))
    monkeypatch.setattr(facts, "OMLX_SETTINGS_FILE", str(tmp_path / "settings.json"))
    on("omlx")
    starter.infer()
    recorded = starter.read("manifest.json")["setups"][0]["identity"]["settings"]
    assert recorded == {"top_k": 5, "force_sampling": True}
    assert "overrides the temperature" in starter.out


def test_a_model_named_by_its_path_leaks_no_folder(starter, serve):
    server = serve("llamacpp", ["/home/someone/models/tiny.gguf"])
    starter.add_colours()
    starter.cli("add-model", "tiny", "--url", server.url, "--id", server.models[0])
    starter.infer()
    assert "someone" not in json.dumps(starter.read("manifest.json")) + starter.read("report.html")


def test_another_model_answering_stops_the_run(project, server):
    server.script = lambda request, reply: reply | {"model": "beta"}
    with pytest.raises(SetupError, match="Another model, 'beta', answered"):
        project.infer()


@pytest.mark.parametrize(
    "message", [{"reasoning": "Hm"}, {"reasoning_content": "Hm"}, {"content": "<think>Hm"}]
)
def test_thinking_stops_the_run_before_it_measures(project, server, message):
    server.script = lambda request, reply: reply["choices"][0].update(message=message)
    with pytest.raises(SetupError, match="is thinking"):
        project.infer()
    assert not server.measured


def test_an_impossible_readout_is_listed_and_no_possible_one_stops(starter, on):
    server = on("omlx")
    rows = starter.infer(readouts=["auto", "json", "logprobs", "systemone"])
    assert len(rows) == len(server.measured) == 12
    assert "alpha cannot use logprobs" in starter.read("report.md")
    assert "alpha cannot use systemone" in starter.read("report.md")
    for readout in ("logprobs", "systemone"):
        with pytest.raises(SetupError, match="cannot be read in any"):
            starter.infer(readouts=[readout])


@pytest.mark.parametrize(("cap", "readout"), [(0, "json"), (5, "logprobs")])
def test_auto_finds_out_what_an_unknown_server_gives(starter, on, cap, readout):
    server = on("generic", top_logprobs=cap)
    assert {row["readout"] for row in starter.infer()} == {readout}
    starter.infer(readouts=[readout])
    assert len(server.measured) == 12


def test_a_server_that_is_given_logprobs_later_is_asked_again(starter, on):
    server = on("generic", top_logprobs=0)
    assert {row["readout"] for row in starter.infer(readouts=["json", "logprobs"])} == {"json"}
    server.top_logprobs = 20
    server.script = lambda request, reply: (  # the same weights, so the same identity
        None if "Possible labels" in text_of(request) else reply["choices"][0].update(logprobs=None)
    )
    rows = starter.infer(readouts=["json", "logprobs"])
    assert {row["readout"] for row in rows} == {"json", "logprobs"} and len(server.measured) == 24


def test_three_readouts_meet_on_the_same_rows(starter, on):
    on("vllm")
    starter.infer(readouts=["json", "logprobs", "systemone"], tasks=["colours"])
    standings = starter.read("summary.json")["verdicts"][0]["standings"]
    assert [standing["accuracy"] for standing in standings] == [1, 1, 1]


@pytest.mark.parametrize(
    ("kind", "cuts", "fix"),
    [
        ("ollama", True, "OLLAMA_CONTEXT_LENGTH"),
        ("generic", True, "raise the server's context window"),
        ("sglang", True, "--context-length"),
        ("llamacpp", False, "larger -c"),
    ],
)
def test_an_input_that_does_not_fit_stops_the_run_and_scores_nothing(starter, on, kind, cuts, fix):
    server = on(kind, window=1024, cuts=cuts)
    with pytest.raises(SetupError, match=fix):
        starter.infer(background_words=[0, 2048])
    assert not server.measured and not (starter.root / "runs").exists()


@pytest.mark.parametrize("ending", [{}, {"finish_reason": "stop"}])
def test_an_overflow_answered_with_nothing_is_not_scored(starter, on, ending):
    server = on("lmstudio")
    nothing = {"choices": [{"message": {"content": ""}, **ending}], "usage": {"prompt_tokens": 0}}
    server.script = lambda request, _: nothing if len(text_of(request)) > 5000 else None
    with pytest.raises(SetupError, match="larger context length"):
        starter.infer(background_words=[0, 2048])
    assert not server.measured


def test_a_long_input_that_times_out_is_the_models_failure(project, server):
    server.script = lambda request, _: time.sleep(1 if len(text_of(request)) > 5000 else 0)
    rows = project.infer(background_words=[0, 2048], limit=1, request={"timeout_s": 0.5})
    assert [row["error"] for row in rows] == [None, "timeout"]


def test_auto_reuses_answers_that_were_asked_by_name(project, server):
    rows = project.infer(readouts=["logprobs"])
    server.stop()
    assert project.infer(readouts=["auto"]) == rows


def test_rows_that_are_too_long_are_all_listed_with_the_option_that_drops_them(project, server):
    server.window = 200
    texts = ["red " * words for words in (3, 300, 5, 400, 100)]
    write_csv("long.csv", [["text", "label"], *([t, "ab"[n % 2]] for n, t in enumerate(texts))])
    project.add_task("colours", "long.csv")
    with pytest.raises(SetupError, match="2 rows of colours are too long") as caught:
        project.infer()
    limit = re.search(r"max_chars: (\d+)", str(caught.value))[1]
    project.add_task("colours", "long.csv", "--max-chars", limit)
    assert len(project.infer()) == 3
    assert "2 (too long)" in project.read("report.md")


def test_a_cut_is_caught_where_the_longest_looking_input_is_not_the_longest(project, server):
    server.window = 200
    rows = [["x" * 5000 + " red", "red"], ["a " * 300 + "blue", "blue"]]
    write_csv("dense.csv", [["text", "label"], *rows])
    project.add_task("colours", "dense.csv")
    with pytest.raises(SetupError, match="silently cut"):
        project.infer()


def test_a_key_goes_only_to_a_server_that_asks_for_it(project, server, serve, monkeypatch):
    monkeypatch.setenv("BAKEOFF_API_KEY", "sk-one")
    monkeypatch.setenv("OTHER_KEY", "sk-two")
    shared, own = serve("sglang", key="sk-one"), serve("omlx", ["gamma"], key="sk-two")
    project.add_model("beta", shared)
    project.add_model("gamma", own, "--key-env", "OTHER_KEY")
    assert len(project.infer(concurrency=2)) == 36
    assert "sk-" not in str(server.headers) and "sk-one" not in str(own.headers)
    stored = [p for p in project.root.rglob("*") if p.is_file()]
    assert not [p for p in stored if re.search(b"sk-(one|two)", p.read_bytes())]


def test_a_bad_key_is_named_by_its_variable_alone(project, server, monkeypatch):
    server.key = "sk-right"
    with pytest.raises(SetupError, match="wants a key; set it in BAKEOFF_API_KEY"):
        project.infer()
    monkeypatch.setenv("BAKEOFF_API_KEY", "sk-wrong")
    with pytest.raises(SetupError, match="refused the key in BAKEOFF_API_KEY") as caught:
        project.infer()
    assert "sk-wrong" not in str(caught.value)


def test_neither_a_redirect_nor_a_proxy_is_followed(project, server, serve, monkeypatch):
    elsewhere = serve()
    for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY"):
        monkeypatch.setenv(name, elsewhere.url)
    server.script = lambda *_: Raw(
        307, headers={"location": f"{elsewhere.url}/v1/chat/completions"}
    )
    with pytest.raises(SetupError, match="redirects"):
        project.infer()
    assert server.requests and not elsewhere.headers


@pytest.mark.parametrize("status", [200, 400, 500])
def test_a_server_that_echoes_the_input_gets_none_of_it_stored(project, server, status):
    def echo(request, reply):
        if is_measured(request) and "green" in target_of(request):
            body = json.dumps({"error": text_of(request)}).encode()
            return Raw(status, body, {"warning": "199 Secret item"})
        return Raw(200, json.dumps(reply).encode(), {"warning": "199 Secret item"})

    server.script = echo
    failed = [row["error"] for row in project.infer() if not row["ok"]]
    assert failed == ["refused" if status == 400 else "server_error"] * 4
    assert "Secret" not in project.out + project.err
    stored = [p for p in project.root.rglob("*") if p.is_file() and p.name != "colours.csv"]
    assert not [p for p in stored if b"Secret" in p.read_bytes()]


def test_a_model_may_add_and_remove_request_fields(project, server):
    with (project.root / "conf/model/alpha.yaml").open("a") as file:
        file.write("extra: {user: '${x}', reasoning_effort: null, chat_template_kwargs: {a: 1}}\n")
    project.run("stages.infer model=alpha limit=1")
    (request,) = server.measured
    assert request["user"] == "${x}" and "reasoning_effort" not in request
    assert request["chat_template_kwargs"] == {"enable_thinking": False, "a": 1}
