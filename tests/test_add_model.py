from pathlib import Path

import pytest
from fake_server import Raw
from omegaconf import OmegaConf

from bakeoff import catalog
from bakeoff.errors import BakeoffError, ConfigError, SetupError

SMOL = ["smollm2_135m", "smollm2_360m"]
VECTOR = {"data": [{"embedding": [0.6, 0.8]}]}


def field():
    params = catalog.read_yaml(catalog.PARAMS)
    return params["models"], params["speed_models"]


def everything():
    return {path: path.read_bytes() for path in Path().rglob("*.yaml")}


@pytest.fixture
def learning(starter):
    starter.plain = False
    starter.set(models=["tfidf", "minilm", *SMOL], speed_models=SMOL[:1], learn=True)
    return starter


def test_only_a_first_chat_model_replaces_the_starters(learning, server):
    server.script = lambda *_: VECTOR
    learning.add_model("beta", server, "--embedding")
    learning.cli("add-model", "both", "--cascade", "minilm, smollm2_135m")
    assert field() == (["tfidf", "minilm", *SMOL, "beta", "both"], SMOL[:1])
    assert catalog.model("beta").kind == "embedding"
    assert catalog.model("both").cascade == ["minilm", "smollm2_135m"]
    learning.add_model("alpha", server)
    assert field() == (["tfidf", "minilm", "beta", "both", "alpha"], [])
    learning.set(models=["alpha", *SMOL])
    learning.cli("add-model", "next", "--url", server.url, "--id", "beta")
    assert field()[0] == ["alpha", *SMOL, "next"]


def test_a_field_of_two_chat_models_is_replaced_whole(starter, server):
    starter.set(models=SMOL, speed_models=SMOL[:1])
    starter.add_model("alpha", server)
    assert field() == (["alpha"], [])


@pytest.mark.parametrize("reply", [Raw(501), Raw(404), {"data": []}])
def test_an_embedding_model_must_embed(learning, server, reply):
    server.script, before = lambda *_: reply, everything()
    with pytest.raises(SetupError, match="is an embedding model"):
        learning.add_model("alpha", server, "--embedding")
    assert everything() == before


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        ("new --cascade new,minilm", "two different models"),
        ("new --cascade minilm,minilm", "two different models"),
        ("new --cascade minilm", "FIRST,THEN"),
        ("new --cascade minilm,nobody", "Unknown model 'nobody'"),
        ("new --cascade minilm,both", "both is a cascade"),
        ("tfidf --force --cascade minilm,smollm2_360m", "member of both"),
        ("new --cascade tfidf,minilm --embedding", "Give one of"),
        ("new --gguf a.gguf --embedding", "Give one of"),
        ("null --cascade tfidf,minilm", "cannot name"),
        ("True --cascade tfidf,minilm", "cannot name"),
    ],
)
def test_a_mistake_is_refused_and_nothing_is_written(learning, words, problem):
    learning.cli("add-model", "both", "--cascade", "tfidf,smollm2_135m")
    before = everything()
    with pytest.raises(ConfigError, match=problem):
        learning.cli("add-model", *words.split())
    assert everything() == before


def test_a_cascade_needs_learning(learning):
    learning.set(learn=False)
    with pytest.raises(ConfigError, match="learn: true"):
        learning.cli("add-model", "both", "--cascade", "tfidf,minilm")


@pytest.mark.parametrize("name", ["new", "smollm2_135m"])
def test_nothing_is_written_beside_settings_that_are_wrong(starter, server, name):
    catalog.PARAMS.write_text(catalog.PARAMS.read_text() + "margn: 0.1\n")
    before = everything()
    with pytest.raises(BakeoffError, match="margn"):
        starter.cli("add-model", name, "--url", server.url, "--id", "alpha", "--force")
    assert everything() == before


@pytest.mark.parametrize("name", ["1e3", "010", "null", "no", "${x}", "a: b", "é#1", ".5e1"])
def test_an_id_stays_text(starter, serve, name):
    starter.cli("add-model", "mine", "--url", serve(models=[name]).url, "--id", name)
    as_hydra_reads = OmegaConf.to_container(OmegaConf.load("conf/model/mine.yaml"))
    assert catalog.model("mine").id == as_hydra_reads["id"] == name


def test_an_id_that_hydra_cannot_read_is_refused(starter, serve):
    with pytest.raises(ConfigError, match="cannot read an id"):
        starter.cli("add-model", "mine", "--url", serve(models=["${x"]).url, "--id", "${x")
    assert "mine" not in catalog.names("model")


def test_a_model_that_writes_no_text_has_no_speed_test(learning):
    learning.cli("add-model", "both", "--cascade", "tfidf,smollm2_135m")
    for name in ("tfidf", "minilm", "both"):
        with pytest.raises(SetupError, match=f"{name} generates no text"):
            learning.cli("speed", name)
