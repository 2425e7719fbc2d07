"""show."""

import json
from argparse import Namespace

from bakeoff import plan
from bakeoff.candidates.chat.readouts.support import expected_checks
from bakeoff.candidates.chat.spec import Chat
from bakeoff.candidates.members import draft
from bakeoff.candidates.predictor import build
from bakeoff.console import say
from bakeoff.errors import ConfigError, DataError, Refused, SetupError
from bakeoff.measure import field
from bakeoff.measure.bench import Bench
from bakeoff.measure.entrant import Entrant
from bakeoff.measure.item import Item
from bakeoff.measure.single import Single
from bakeoff.plan import Plan
from bakeoff.project import dial
from bakeoff.records import Identity
from bakeoff.servers.runtimes import Runtimes
from bakeoff.text import printable


def show(arguments: Namespace) -> None:
    planned = _plan(arguments)
    sample, wanted = planned.draw(), arguments.example
    found = [each for each in sample.examples if wanted in (each.id, each.id.partition(":")[2])]
    if len(found) != 1:
        close = ", ".join(example.id for example in (found or sample.examples)[:3])
        raise DataError(f"'{wanted}' names no one row of the sample; its ids look like {close}.")
    with Bench(planned.asked) as bench:
        entrants = field.entrants(planned, sample, bench)
        items = [(e, item) for e in entrants for item in e.items if item.example is found[0]]
        if not items:
            raise ConfigError(f"That model has no variant {arguments.variant} on {found[0].task}.")
        entrant, item = next(p for p in items if p[1].words == planned.params.background_words[0])
        if arguments.send:
            bench.asking = True
            _send(entrant, item)
        else:
            _print_request(entrant, item)


def _plan(arguments: Namespace) -> Plan:
    flags = {
        "models": arguments.model,
        "readouts": arguments.readout,
        "background_words": arguments.words,
    }
    changes = dial.parse_settings(arguments.settings)
    changes |= {key: [value] for key, value in flags.items() if value is not None}
    planned = plan.make(dial.applied(changes) | {"variant": arguments.variant})
    names = planned.params.models
    if len(names) == 1:
        return planned
    chat = [name for name in names if planned.models[name].kind == "chat"]
    if len(chat) != 1:
        raise ConfigError(f"Give --model, one of {', '.join(names)}.")
    return plan.make(dial.applied(changes | {"models": chat}) | {"variant": arguments.variant})


def _print_request(entrant: Entrant, item: Item) -> None:
    entry = entrant.entry
    if entry.model.kind != "chat" or not isinstance(entrant, Single):
        say(f"{entry.model.name} is given this text:")
        _print_json({"text": entry.model.prefix + item.case.text})
        return
    # Before its first run, the readout is the one that the model will be tried with.
    checks = entrant.checks() or expected_checks(entry.model, entry.readout)
    if checks.impossible:
        raise SetupError(f"{entrant.candidate} is not possible: {checks.impossible}.")
    identity = entrant.recorder.sighting.identity or Identity(server="", id="")
    spec = draft(entry.model, identity, checks, entry.params, entry.policy)
    assert isinstance(spec, Chat)
    path, body = spec.first_request(item.case)
    say(f"POST {path}")
    _print_json(body)


def _send(entrant: Entrant, item: Item) -> None:
    task = item.example.task
    if not (spec := entrant.fitted(task)):
        checks = entrant.checks(task)
        raise SetupError(f"{entrant.candidate} is not possible: {checks and checks.impossible}.")
    entrant.bench.release_runtimes()
    entrant.bench.take_machine(entrant.entry.model)
    with Runtimes() as runtimes:
        if isinstance(spec, Chat):
            try:
                spec.reader(runtimes).overheard(item.case, _print_exchange)
            except Refused as refusal:
                raise Refused(f"{refusal} It said: {refusal.detail}") from None
            return
        (answer,) = build(spec, runtimes).decide([item.case])
    by_label = dict(zip(item.wording.labels, answer.probabilities or [], strict=False))
    _print_json({"probabilities": by_label, "decided_by": answer.decided_by, "error": answer.error})


def _print_exchange(request: bytes, reply: bytes | None) -> None:
    say("Request:")
    _print_json(json.loads(request))
    if reply:
        say("Reply:")
        print(printable(reply.decode(errors="replace")), flush=True)


def _print_json(value: object) -> None:
    text = json.dumps(value, indent=2, ensure_ascii=False)
    shown = (c if c.isprintable() or c == "\n" else json.dumps(c)[1:-1] for c in text)
    print("".join(shown), flush=True)
