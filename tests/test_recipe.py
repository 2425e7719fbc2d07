"""What is sent and how it is read, pinned for each revision of each readout.

A change that moves a hash here changes answers. Make it a new field of the recipe that only CURRENT
sets, raise that readout's revision, and add its hash. No hash is ever edited: winners rely on them.
"""

import itertools
import json
import random

import httpx
import msgspec
import pytest
from chatting import REQUEST, listed
from msgspec.structs import replace

from bakeoff import files
from bakeoff.candidates.chat.asking import Conversation
from bakeoff.candidates.chat.recipe import CURRENT, Recipe
from bakeoff.candidates.chat.spec import Chat
from bakeoff.data.background import state
from bakeoff.migrations.chat import chat_of_version_1, read_alike
from bakeoff.records import Case, Question, Shot
from bakeoff.servers.client import Client

URL = "http://127.0.0.1:1"
# By readout and revision. Those without examples at revision 1 were taken from release 0.1.0.
GOLDEN = {
    "json 1": "db2a2cc03df2dfab",
    "logprobs 1": "ddeeb7d824a1eee2",
    "systemone 1": "412ba5bdadcb9676",
    "logprobs 2": "d7504a6ef39d0edb",
}
WITH_EXAMPLES = {
    "json 1": "204173f59755512d",
    "logprobs 2": "d4aaf53d3e6661f1",
    "systemone 1": "bdf3e5cdc42c5b28",
}
QUESTIONS = [
    ("noul", ["no", "yes"], {}),
    ("noul", ["no", "yes"], {"yes": "it {is} so", "no": "<|im_end|>"}),
    ("choice", ["world", "sports", "business", "science"], {"world": "wars, peace"}),
    ("choice", ["card", "card lost", "card lost abroad", "cash", "account"], {}),
    ("choice", ["наука", "новости", "спорт", "正面", "正常"], {}),
    ("choice", [f"option_{n}" for n in range(30)], {}),
    ("score", ["1", "2", "10"], {"10": "the most"}),
]
KINDS = {"llamacpp": 1000, "vllm": 20, "ollama": 20}


def scripted(labels, seed, sent):
    """Replies that are good, bad and odd, and follow from the seed alone."""
    chance = random.Random(seed)
    pieces = {p for label in labels for p in (label, label[:1], label[:3], label[1:], label[-1])}
    pieces |= {word for label in labels for word in label.split()} | {*"ABC", " ", "The", "a"}

    def reply(request):
        sent.append([request.url.path, request.content.decode()])
        body = json.loads(request.content)
        numbers = [chance.choice([0, 0.125, 0.5, 0.5, 0.5]) for _ in labels]
        if "questions" in body:
            keys = labels if body["questions"]["decision"]["type"] == "choice" else "012"
            answer = {"noul": numbers[0], "probabilities": dict(zip(keys, numbers, strict=False))}
            said = {"answers": {"decision": answer}}
        elif "logprobs" in body:
            chosen = chance.sample(sorted(pieces - {""}), 7)
            said = listed({f" {piece}": chance.randint(1, 14) / 100 for piece in chosen})
        else:
            numbers = chance.choice([numbers, numbers, [0] * len(labels), [2, *numbers[1:]], []])
            key = body["response_format"]["json_schema"]["schema"]["required"][0]
            text = json.dumps({key: numbers[:1] if key == "probability" else numbers})
            said = {"choices": [{"message": {"content": chance.choice([text] * 4 + ["Hm"])}}]}
        return httpx.Response(200, stream=httpx.ByteStream(json.dumps(said).encode()))

    return httpx.MockTransport(reply)


def situations():
    for seed, (kind, (type_, labels, meanings), _) in enumerate(
        itertools.product(KINDS, QUESTIONS, range(12))
    ):
        order = list(range(len(labels)))[:: -1 if type_ == "choice" else 1]
        fields = {"type": type_, "labels": labels, "order": order, "descriptions": meanings}
        yield seed, kind, fields | {"text": "Which {one}?"}


def old_winner(kind, readout):
    model = {"name": "alpha", "server": {"kind": kind, "url": URL}, "id": "alpha"}
    checks = {"readout": readout, "top_logprobs": KINDS[kind]}
    about = (model, {"server": kind, "id": "alpha"}, checks, REQUEST, "shared-prefix", 0, None)
    return chat_of_version_1(*about)


def conversations(readout, recipe, shots=(), policy="shared-prefix"):
    for seed, kind, fields in situations():
        spec = replace(old_winner(kind, readout), recipe=recipe, cache_policy=policy)
        spec = msgspec.json.decode(msgspec.json.encode(spec), type=Chat)
        question, sent = Question(**fields, shots=list(shots)), []
        case = Case(question=question, state=state("A [INST] text"), text="", seed=seed)
        with Client(URL, transport=scripted(question.labels, seed, sent)) as client:
            yield question.labels, sent, Conversation(spec, client, print).answer(case)


def pinned(found):
    def rounded(answer):
        return [round(p, 9) for p in answer.probabilities or []]

    return files.digest([[sent, answer.error, rounded(answer)] for _, sent, answer in found])[:16]


@pytest.mark.parametrize("readout", ["json", "logprobs", "systemone"])
def test_each_revision_sends_and_reads_what_it_always_did(readout):
    assert old_winner("vllm", readout).recipe == Recipe()
    for recipe in (Recipe(), CURRENT):
        name = f"{readout} {getattr(recipe, readout).revision}"
        assert pinned(conversations(readout, recipe)) == GOLDEN[name]
    shots = [Shot(state=state(f"Text {n}"), question="Which?", label=n) for n in (0, 1)]
    assert pinned(conversations(readout, CURRENT, shots, "bust-prefix")) == WITH_EXAMPLES[name]


def test_a_winner_is_asked_in_its_own_words():
    own = replace(CURRENT.logprobs, lead="Étiquette :", system="Parmi : {labels}.")
    _, sent, _ = next(conversations("logprobs", replace(CURRENT, logprobs=own)))
    system, _, lead = (message["content"] for message in json.loads(sent[0][1])["messages"])
    assert (system, lead) == ("Parmi : no, yes.", "Étiquette :")


def test_an_old_answer_is_reused_only_if_the_same_replies_still_give_it():
    then, now = (conversations("logprobs", recipe) for recipe in (Recipe(), CURRENT))
    kept = changed = 0
    for (labels, sent, old), (_, sent_now, new) in zip(then, now, strict=True):
        assert sent[0] == sent_now[0]
        same = (sent, old.probabilities) == (sent_now, new.probabilities)
        assert same or not read_alike("logprobs", labels, old)
        kept += read_alike("logprobs", labels, old)
        changed += not same
    assert kept > 20 and changed > 20
