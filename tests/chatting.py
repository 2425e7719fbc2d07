"""One decision of a chat model, with no project around it."""

import math
import time

import pytest
from msgspec.structs import replace

from bakeoff.candidates.base import predict
from bakeoff.candidates.chat.asking import Conversation
from bakeoff.candidates.chat.spec import Chat
from bakeoff.config import Model, Server
from bakeoff.data.background import state
from bakeoff.records import Case, Checks, Identity, Question
from bakeoff.servers.client import Client

REQUEST = {
    "temperature": 0.0,
    "max_output_tokens": 256,
    "corrective_retries": 2,
    "timeout_s": 5,
    "warmups": 0,
}


def question(labels=("blue", "green", "red"), kind="choice", order=None):
    order = order or list(range(len(labels)))
    return Question(type=kind, text="Which?", labels=list(labels), order=order)


def case(asked=None, text="It is green"):
    return Case(question=asked or question(), state=state(text), text=text, seed=1)


def spec_of(server, readout="json", policy="shared-prefix", timeout_s=5):
    return Chat.of(
        Model("alpha", Server(server.kind, server.url), "alpha"),
        Identity(server=server.kind, id="alpha"),
        checks=Checks(readout=readout, top_logprobs=server.top_logprobs),
        request=REQUEST | {"timeout_s": timeout_s},
        cache_policy=policy,
        salt="salt",
    )


def ask(server, readout="json", asked=None, text="It is green", **settings):
    own = case(asked, text)
    with Client(server.url) as client:
        talk = Conversation(spec_of(server, readout, **settings), client, time.sleep)
        answer = talk.answer(own)
    return replace(answer, prediction=answer.ok and predict(own.question, answer.probabilities))


def listed(tokens):
    top = [{"token": token, "logprob": math.log(p)} for token, p in tokens.items()]
    choice = {"message": {"content": "x"}, "logprobs": {"content": [{"top_logprobs": top}]}}
    return {"choices": [choice]}


def listing(*replies):
    """Replies with each set of tokens in turn, then with the last for ever."""
    left = list(replies)
    return lambda *_: listed(left.pop(0) if len(left) > 1 else left[0])


@pytest.fixture
def on(starter, serve):
    """Puts the project's one model on a new server."""

    def start(kind, **settings):
        server = serve(kind, **settings)
        starter.add_colours()
        starter.add_model("alpha", server)
        return server

    return start
