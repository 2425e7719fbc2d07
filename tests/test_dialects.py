"""What real models and servers do differently, played from those servers' source."""

import json
import time

import pytest
from chatting import listed
from chatting import on as on
from fake_server import Raw, is_measured, messages_of, target_of, text_of
from helpers import write_csv

from bakeoff.errors import SetupError
from bakeoff.measure import journal

# The fake server's own template, as a model's folder would hold it.
TEMPLATE = "{% for m in messages %}<{{ m.role }}>{{ m.content }}</>{% endfor %}<assistant>"
NO_SYSTEM = (
    "{% if messages[0].role == 'system' %}{{ raise_exception('No system role') }}{% endif %}"
)


def refusing(test, message, status=400):
    body = json.dumps({"error": {"message": message}}).encode()
    return lambda request, _: Raw(status, body) if test(request) else None


def impossible(project):
    (why,) = filter(
        None, (s["checks"]["impossible"] for s in project.read("manifest.json")["setups"])
    )
    return why


def all_right(rows, readout):
    assert [row["readout"] for row in rows] == [readout] * 12
    return all(row["prediction"] == row["gold"] for row in rows)


@pytest.mark.parametrize("adds_bos", [False, True])
def test_ollama_continues_a_raw_prompt_with_one_opening_token(starter, on, adds_bos):
    server = on("ollama", renders=True, adds_bos=adds_bos)
    assert all_right(starter.infer(), "logprobs") and "no prefill" not in starter.err
    for request in server.measured:
        assert request["prompt"].startswith("<system>") and request["truncate"] is False
        assert request["prompt"].endswith("</><assistant>Best label:")
    assert "<assistant>" not in json.dumps(starter.read("manifest.json"))
    starter.cli("export")
    assert json.loads(starter.cli("decide", "winner.json", "It is red"))["label"] == "red"
    assert server.measured[-1]["prompt"].endswith("Best label:")


@pytest.mark.parametrize(
    ("end", "onward"),
    [("<think>\n", "\n</think>\n\n"), ("<|start|>assistant", "<|channel|>final<|message|>")],
)
def test_a_raw_prompt_goes_past_the_models_thoughts_and_tells_no_date(starter, on, end, onward):
    def render(request, reply):
        if shown := reply.get("_debug_info"):
            shown["rendered_template"] = f"{today}{shown['rendered_template']}{end}"
        elif "prompt" in request:  # counted as the chat route's
            reply["prompt_eval_count"] -= request["prompt"].endswith(end)
            reply["logprobs"] = listed({" yes": 0.5, " red": 0.5})["choices"][0]["logprobs"][
                "content"
            ]

    server, today = on("ollama", renders=True, script=render), "2031-05-06"
    server._next_tokens = lambda *_: {"x": 1}
    starter.infer(limit=1)
    today = "2031-05-07"
    starter.infer(limit=2)
    assert [r["prompt"].endswith(f"{end}{onward}Best label:") for r in server.measured] == [
        True
    ] * 2


@pytest.mark.parametrize("prefix", ["", NO_SYSTEM])
def test_mlx_lm_continues_a_prompt_from_the_models_own_template(starter, serve, tmp_path, prefix):
    (tmp_path / "tokenizer_config.json").write_text(
        json.dumps({"chat_template": prefix + TEMPLATE})
    )
    server = serve("mlx_lm", [str(tmp_path)])
    starter.add_colours()
    starter.cli("add-model", "mine", "--url", server.url, "--id", tmp_path)
    assert all_right(starter.infer(models=["mine"]), "logprobs")
    roles = ["user", "assistant"] if prefix else ["system", "user", "assistant"]
    assert "prompt" in server.measured[0]
    assert [message["role"] for message in messages_of(server.measured[0])] == roles


@pytest.mark.parametrize(
    ("kind", "why"), [("ollama", "does not show its prompts"), ("mlx_lm", "in no folder")]
)
def test_without_a_template_there_is_no_prefill_and_the_report_says_so(starter, on, kind, why):
    server = on(kind)
    assert all_right(starter.infer(), "logprobs")
    assert server.measured[0]["messages"][-1]["role"] == "user"
    assert why in starter.err and why in starter.read("report.md")


def test_auto_does_not_score_what_follows_a_control_token(starter, on):
    noise = listed({"<|channel|>": 0.9999, "no": 1e-5, "yes": 1e-6, "red": 1e-6})
    on(
        "generic",
        script=lambda request, _: (
            noise if "labels:" in text_of(request) and "logprobs" in request else None
        ),
    )
    assert all_right(starter.infer(readouts=["auto", "logprobs"]), "json")
    assert "do not begin with a label" in starter.read("report.md")


def test_a_model_that_thinks_only_without_a_lead_is_read_by_logprobs(starter, on):
    def think(request, reply):
        if request["messages"][-1]["role"] == "user":
            reply["choices"][0]["message"] = {"reasoning_content": "Hm"}

    on("llamacpp", script=think)
    assert all_right(starter.infer(), "logprobs")


# Each with the requests that a model refuses, and its server's words.
REFUSALS = {
    "gpt-oss": (
        lambda request: request.get("reasoning_effort") == "none",
        "Harmony does not support reasoning_effort='none'",
    ),
    "no system role": (
        lambda request: request["messages"][0]["role"] == "system",
        "System role not supported",
    ),
    "diffusion, seed": (
        lambda request: "seed" in request,
        "The min_p and seed parameters are not yet supported with diffusion models.",
    ),
    "diffusion, schema": (
        lambda request: "response_format" in request,
        "Structured outputs are not yet supported for diffusion language models.",
    ),
    "no prefill": (
        lambda request: "continue_final_message" in request,
        "Qwen4 native chat encoding does not support continuing a final message.",
    ),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_what_one_model_refuses_is_allowed_for_also_by_its_winner(starter, on, name):
    refused, words = REFUSALS[name]
    server = on("vllm", script=refusing(refused, words))
    readout = "json" if "schema" in name else "logprobs"
    assert all_right(starter.infer(readouts=[readout]), readout)
    starter.cli("export")
    assert json.loads(starter.cli("decide", "winner.json", "It is red"))["label"] == "red"
    assert server.requests[-1]["reasoning_effort"] == ("low" if name == "gpt-oss" else "none")
    assert ("no prefill" in starter.read("report.md")) == (name == "no prefill")


@pytest.mark.parametrize("readout", ["auto", "logprobs", "json"])
def test_a_refusal_with_no_remedy_is_quoted_before_anything_is_measured(starter, on, readout):
    on("ollama", script=refusing(lambda _: True, "unknown field top_p", 422))
    with pytest.raises(SetupError, match=r"It said: .*unknown field top_p"):
        starter.infer(readouts=[readout])


@pytest.mark.parametrize("readout", ["systemone", "json"])
def test_auto_on_omlx_takes_systemone_where_the_model_has_it(starter, on, readout):
    refusal = refusing(lambda request: "questions" in request, "Not supported for this model")
    on("omlx", systemone=True, script=refusal if readout == "json" else None)
    assert all_right(starter.infer(), readout)


def test_a_decision_model_on_ollama_is_asked_through_systemone(starter, on):
    no_chat = refusing(lambda request: "messages" in request, "alpha does not support chat")
    on("ollama", systemone=True, script=no_chat)
    assert all_right(starter.infer(), "systemone")


def test_invalid_output_behind_localjev_is_the_models_failure_at_the_first_try(starter, on):
    def invalid(request, _):
        if "green" in target_of(request):
            time.sleep(0.03)
            return Raw(502, b'{"detail": "model output remained invalid after 3 attempt(s)"}')
        return None

    on("systemone", script=invalid)
    failed = [row for row in starter.infer() if not row["ok"]]
    assert [row["error"] for row in failed] == ["invalid_output"] * 4
    assert all(len(row["attempts"]) == 1 and row["elapsed_ms"] >= 30 for row in failed)


def test_an_overflow_behind_localjev_is_too_long(starter, on):
    upstream = "inference backend returned HTTP 400"
    on("systemone", script=refusing(lambda r: len(text_of(r).split()) > 300, upstream, 503))
    with pytest.raises(SetupError, match="context window of the model behind it"):
        starter.infer(background_words=[0, 512])


def test_localjevs_own_retries_are_no_cut_but_a_cut_is(starter, on):
    def retried(request, reply):
        reply["usage"]["input_tokens"] *= 1 if "and so on" in text_of(request) else 3

    server = on("systemone", script=retried)
    assert all_right(starter.infer(), "systemone")
    server.script = lambda _, r: r["usage"].update(input_tokens=min(99, r["usage"]["input_tokens"]))
    with pytest.raises(SetupError, match="silently cut"):
        starter.infer(background_words=[512])


def test_a_refused_row_is_its_own_failure_even_if_it_is_the_longest(project, server):
    rows = [["blue", "blue"], ["red", "red"], ["a poisoned and rather long red", "red"]]
    write_csv("t.csv", [["text", "label"], *rows])
    project.add_task("colours", "t.csv")
    server.script = refusing(lambda request: "poisoned" in text_of(request), "Cannot tokenize")
    (failed,) = [row for row in project.infer() if not row["ok"]]
    assert (failed["error"], failed["attempts"][0]["status"]) == ("refused", 400)
    assert len(project.infer()) == len(server.measured) == 3
    assert "Cannot tokenize" in project.cli("show", failed["example_id"], "--send")


@pytest.mark.parametrize("colours", [("red", "green", "blue"), ("red",)])
def test_many_refused_rows_stop_the_run_and_are_asked_again(project, server, colours):
    project.add_colours(45)
    server.script = refusing(lambda r: is_measured(r) and target_of(r).endswith(colours), "No")
    with pytest.raises(SetupError, match=r"refused \d+ of \d+ rows with status 400 \(colours:"):
        project.infer()
    assert journal.path_of("alpha").read_text().count('"value":null') >= 5
    server.script = None
    assert all(row["ok"] for row in project.infer())


def test_a_server_that_refuses_everything_stops_the_run_at_once(project, server):
    server.script = refusing(lambda _: len(server.measured) > 2, "No")
    with pytest.raises(SetupError, match=r"Row colours:.* status 400"):
        project.infer()
    assert '"refused"' not in journal.path_of("alpha").read_text()


@pytest.mark.parametrize("kind", ["llamacpp", "ollama"])
def test_labels_that_alone_overflow_make_a_model_impossible_until_they_fit(starter, on, kind):
    server = on(kind, window=100)
    starter.add_colours(150, [f"shade{chr(97 + n % 26)}{n}" for n in range(150)], name="shades")
    rows = starter.infer(tasks=["colours", "shades"], samples_per_task=3)
    assert {row["task"] for row in rows} == {"colours"}
    assert "150 labels do not fit its 100-token window" in impossible(starter)
    server.window = 4000
    assert len(starter.infer(tasks=["colours", "shades"], samples_per_task=3)) == 6


def test_examples_that_alone_overflow_make_only_their_variant_impossible(starter, on):
    on("llamacpp", window=100)
    starter.add_colours(60)
    starter.set(learn=True)
    starter.cli("add-variant", "colours", "shown", "--shots", 4)
    assert {row["variant"] for row in starter.infer()} == {None}
    assert "3 labels and 12 examples do not fit" in starter.read("report.md")


@pytest.mark.parametrize(("kind", "why"), [("vllm", "up to 26 labels"), ("systemone", "refuses")])
def test_more_labels_than_systemone_takes_are_impossible(starter, on, kind, why):
    on(kind, script=refusing(lambda r: str(r.get("questions")).count("shade") > 26, "Many", 422))
    starter.add_colours(30, [f"shade{n}" for n in range(30)], name="shades")
    assert all_right(
        starter.infer(tasks=["colours", "shades"], readouts=["systemone"]), "systemone"
    )
    assert why in impossible(starter)


def test_decide_applies_the_length_test_where_a_server_counts_no_tokens(starter, on):
    server = on("vllm", window=200, cuts=True, script=lambda _, reply: reply.update(usage=None))
    starter.infer()
    starter.cli("export")
    assert json.loads(starter.cli("decide", "winner.json", "red " * 500))["error"] == "too_long"
    assert len(server.measured) == 12


def test_decide_notices_a_window_that_has_been_made_smaller(project, server):
    server.window = 1000
    project.infer(background_words=[400])
    project.cli("export")
    server.window = 100
    assert json.loads(project.cli("decide", "winner.json", "red " * 200))["error"] == "too_long"
