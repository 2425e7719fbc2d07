"""Small chat templates that behave as other families' do, on the engine with SmolLM2's weights."""

import json
import subprocess
import sys

import pytest
from helpers import write_csv

from bakeoff import catalog
from bakeoff.candidates.chat.reader import served
from bakeoff.servers import weights
from bakeoff.servers.runtimes import Runtimes

pytestmark = pytest.mark.external

TURNS = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
OPEN = "{% if add_generation_prompt %}<|im_start|>assistant\n"
# Each with what must come just before the lead.
TEMPLATES = {
    "no system role": (
        "{% for m in messages %}{% if (m.role == 'user') != (loop.index is odd) %}"
        "{{ raise_exception('System role not supported') }}{% endif %}{% endfor %}"
        f"{TURNS}{OPEN}{{% endif %}}",
        "assistant\n",
    ),
    "a think block": (
        "{% for m in messages %}<|im_start|>{{ m.role }}\n"
        "{% if m.reasoning_content %}<think>\n{{ m.reasoning_content }}\n</think>\n\n{% endif %}"
        "{{ m.content }}<|im_end|>\n{% endfor %}"
        f"{OPEN}<think>\n"
        "{% if enable_thinking is false %}{{ '\n</think>\n\n' }}{% endif %}{% endif %}",
        "</think>\n\n",
    ),
    "channels": (
        "{% for m in messages %}<|start|>{{ m.role }}"
        "{% if m.role == 'assistant' %}<|channel|>final{% endif %}"
        "<|message|>{{ m.content }}<|end|>{% endfor %}"
        "{% if add_generation_prompt %}<|start|>assistant{% endif %}",
        "<|channel|>final<|message|>",
    ),
}
TOPICS = {
    "sports": ["The striker scored twice in the cup final.", "She won the tennis match."],
    "food": ["Fry the onions in butter and add salt.", "This soup recipe needs more garlic."],
    "weather": ["Heavy rain and wind are forecast tonight.", "Tomorrow will be sunny and warm."],
}


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_reply_is_continued_where_the_answer_goes(starter, name):
    template, before_the_lead = TEMPLATES[name]
    source = weights.verified(catalog.model("smollm2_135m"))
    copy = ["gguf.scripts.gguf_new_metadata", source, "own.gguf", "--chat-template", template]
    subprocess.run([sys.executable, "-m", *copy, "--force"], capture_output=True, check=True)
    write_csv("t.csv", [["text", "label"], *([t, k] for k, own in TOPICS.items() for t in own)])
    starter.add_task("t", "t.csv", "--question", "What is the topic?")
    starter.cli("add-model", "own", "--gguf", "own.gguf")

    rows = starter.infer(models=["own"], request={"warmups": 0})
    assert {row["readout"] for row in rows} == {"logprobs"}
    assert all(row["ok"] for row in rows)
    if name != "channels":  # whose markers these weights have never seen
        assert sum(row["prediction"] == row["gold"] for row in rows) >= 4

    request = starter.cli("show", rows[0]["example_id"], "--model", "own")
    with Runtimes() as runtimes:
        client = served(catalog.model("own"), "bust-prefix", runtimes).client
        prompt = client.send("/apply-template", request.encode(), 30).body["prompt"]
    assert "Possible labels" in prompt and prompt.endswith(f"{before_the_lead}Best label:")
    assert json.loads(request)["messages"][-1] == {"role": "assistant", "content": "Best label:"}
