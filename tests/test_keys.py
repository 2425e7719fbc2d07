"""A key reaches only the server that it was given for."""

import pickle
from pathlib import Path

import pytest
from fake_server import Raw

from bakeoff import catalog
from bakeoff.config import Model, Server
from bakeoff.errors import SetupError
from bakeoff.measure.sighting import sight, sight_all
from bakeoff.servers import keys


@pytest.fixture(autouse=True)
def key(isolated, monkeypatch):
    monkeypatch.setenv("BAKEOFF_API_KEY", "sk-one")


def write(name, server, more=""):
    """A model's file that does not say whose the key is."""
    text = f"server: generic\nurl: {server.url}\nid: alpha\n{more}"
    Path(f"conf/model/{name}.yaml").write_text(text)
    return catalog.model(name)


def loose(name, server):
    return Model(name, Server("generic", server.url), "alpha")


def saw_key(server):
    return "sk-one" in str(server.headers)


def test_a_second_keyed_server_needs_a_variable_of_its_own(starter, serve, monkeypatch):
    first, second = serve(key="sk-one"), serve(key="sk-two")
    starter.add_model("alpha", first)
    first.stop()
    for command in (["add-model", "beta"], ["speed"]):
        with pytest.raises(SetupError, match=f"is for {first.url}.*--key-env"):
            starter.cli(*command, "--url", second.url, "--id", "beta")
    monkeypatch.setenv("OTHER_KEY", "sk-two")
    starter.add_model("beta", second, "--key-env", "OTHER_KEY")
    assert not sight(catalog.model("beta")).absent and not saw_key(second)
    assert not [p for p in starter.root.rglob("*") if p.is_file() and b"sk-one" in p.read_bytes()]


def test_a_server_that_starts_to_ask_gets_nothing_and_the_owner_goes_on(starter, serve):
    owner, other = serve(key="sk-one"), serve()
    starter.add_model("beta", other)
    starter.add_model("alpha", owner)
    other.key = "sk-two"
    seen = sight_all(map(catalog.model, ["beta", "alpha"]))
    assert seen["beta"].absent and not seen["alpha"].absent and not saw_key(other)


def test_two_servers_may_be_given_one_variable(starter, serve):
    starter.add_model("alpha", serve(key="sk-one"))
    starter.add_model("beta", serve(key="sk-one"), "--key-env", "BAKEOFF_API_KEY")
    assert not any(s.absent for s in sight_all(map(catalog.model, ["alpha", "beta"])).values())


def test_the_only_server_that_wants_a_key_gets_it(starter, serve):
    keyed, other = serve(key="sk-one"), serve()
    models = [write("a", keyed), write("b", other), write("c", keyed)]
    Path("conf/model/c.yaml").write_text(
        f"server: generic\nurl: localhost:{keyed.port}/v1\nid: beta\n"
    )
    assert not sight(models[0]).absent and not saw_key(other)


@pytest.mark.parametrize("other_is", ["keyed", "keyed but for its listing", "stopped"])
def test_a_key_that_may_be_anothers_is_not_sent_until_that_is_settled(starter, serve, other_is):
    asking, other = serve(key="sk-one"), serve()
    if other_is == "keyed":
        other.key = "sk-two"
    elif other_is == "stopped":
        other.stop()
    else:
        other.script = lambda *_: Raw(401)
    write("b", other)
    reason = sight(write("a", asking)).absent.reason
    assert f"may be for {other.url}" in reason and "`key_env`" in reason
    assert not saw_key(asking) and not saw_key(other)
    assert not sight(write("a", asking, "key_env: BAKEOFF_API_KEY\n")).absent


def test_without_a_project_one_server_gets_the_key_and_two_do_not(serve, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    one, two = serve(key="sk-one"), serve(key="sk-two")
    assert all(s.absent for s in sight_all([loose("a", one), loose("b", two)]).values())
    assert not saw_key(one) and not saw_key(two)
    assert not sight(loose("a", one)).absent


def test_a_worker_learns_whose_the_key_is_from_the_driver(starter, serve, tmp_path, monkeypatch):
    owner, other = serve(key="sk-one"), serve(key="sk-two")
    models = [write("a", owner, "key_env: BAKEOFF_API_KEY\n"), write("b", other)]
    sent = pickle.dumps(keys.of_project())
    monkeypatch.chdir(tmp_path)
    with keys.among(pickle.loads(sent)):
        assert sight(models[1]).absent and not sight(models[0]).absent
    assert not saw_key(other)
