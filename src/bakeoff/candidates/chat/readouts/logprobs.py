"""The `logprobs` readout: one generated token, and the probability of each label's spellings.

Where a token begins several labels, a further step divides its probability among them: the reply
is continued where the server can do that, and otherwise those labels are offered under letters.
"""

import os
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from bakeoff.candidates.chat.readouts import tokens
from bakeoff.candidates.chat.readouts.base import Reading, Steps, shown
from bakeoff.errors import ModelFailure
from bakeoff.records import Case, Question
from bakeoff.servers.chat import Completion, Prompt

if TYPE_CHECKING:
    from bakeoff.candidates.chat.spec import Chat

Answers = list[tuple[str, tuple[int, ...]]]  # what a reply may be, each with the labels behind it


@dataclass(frozen=True)
class _Group:
    """Labels that share some probability, with the text that they all begin with."""

    labels: tuple[int, ...]
    mass: float
    stem: str | None  # None: ask by letters


@dataclass
class _Tally:
    """Where the model's probability has gone so far."""

    waiting: list[_Group]
    doubtful: list[_Group] = field(default_factory=list)  # these more often begin another word
    undivided: list[_Group] = field(default_factory=list)
    mass: dict[int, float] = field(default_factory=lambda: defaultdict(float))
    unlisted: dict[int, float] = field(default_factory=lambda: defaultdict(float))  # at most

    def take(self, negligible: float) -> _Group | None:
        """The group that is most worth a request."""
        least = negligible * sum(self.mass.values())
        groups = self.waiting
        worth = [group for group in groups if group.mass >= least]
        if not worth:
            groups = self.doubtful
            worth = [group for group in groups if self._could_lead(group)]
        if group := max(worth, key=lambda each: each.mass, default=None):
            groups.remove(group)
        return group

    def _could_lead(self, group: _Group) -> bool:
        """Whether one of its labels would take the lead if every doubt went its way."""
        leader = max(self.mass, key=self.mass.__getitem__, default=-1)
        return any(
            self.mass.get(label, 0) + sum(g.mass for g in self.doubtful if label in g.labels)
            >= self.mass.get(leader, 0)
            for label in group.labels
            if label != leader
        )


def read(case: Case, spec: "Chat") -> Steps:
    question, words = case.question, spec.recipe.logprobs
    tally = _Tally([_Group(tuple(question.order), 1.0, "")])
    measured = True  # whether the tally is the model's own probability of writing each label
    first_words = None
    for step in range(words.max_steps):
        if not (group := tally.take(words.negligible)):
            break
        prompt, answers = _prompt(case, spec, group)
        reply = yield replace(prompt, kind="step") if step else prompt
        listed = tokens.listed(reply)
        if not step and words.least_word:
            first_words = tokens.by_word(listed, words.least_word)
        matches = tokens.match(listed, tuple(answer for answer, _ in answers), words)
        if not matches and group.stem is None:
            tally.undivided.append(group)
        elif not listed and _lost_its_tokens(question, reply, words.lead):
            tally.waiting.append(_Group(group.labels, group.mass, None))
            measured = measured and step > 0
        sure = sum(match.probability for match in matches if not match.doubtful)
        # A continuation may lead away from every label, but letters only divide what is there.
        total = sure if group.stem is None and matches else 1
        for match in matches:
            labels = tuple(label for member in match.members for label in answers[member][1])
            share = group.mass * match.probability / total
            if len(labels) == 1:
                tally.mass[labels[0]] += share
            else:
                stem = _stem(question, group, labels, match.prefix) if spec.prefills else None
                later = tally.doubtful if match.doubtful else tally.waiting
                later.append(_Group(labels, share, stem))
        matched = {member for match in matches if not match.doubtful for member in match.members}
        if missed := [i for n, (_, own) in enumerate(answers) if n not in matched for i in own]:
            most = group.mass * tokens.most_unlisted(listed, sure, len(missed)) / total
            for label in missed:
                tally.unlisted[label] += most
    reading = _reading(tally, len(question.labels), words.unseen_share)
    if not reading:
        raise ModelFailure("only_reasoning" if reply.reasoning else "no_label")
    return replace(reading, label_mass=reading.label_mass if measured else None, words=first_words)


def _reading(tally: _Tally, count: int, unseen_share: float) -> Reading | None:
    """What stayed undivided is split evenly, unless that would be choosing the answer by chance."""
    mass, undivided = tally.mass, tally.undivided + tally.waiting
    unseen, best = count - len(mass), max(mass.values(), default=0)
    if not best or any(group.mass > best for group in undivided):
        return None
    for group in undivided:
        for label in group.labels:
            mass[label] += group.mass / len(group.labels)
    on_labels = sum(mass.values())
    for label, most in tally.unlisted.items():
        if label not in mass:
            mass[label] = unseen_share * min(most, best)
    total = sum(mass.values())
    return Reading([mass[label] / total for label in range(count)], min(on_labels, 1.0), unseen)


def _lost_its_tokens(question: Question, reply: Completion, lead: str) -> bool:
    """llama.cpp lists no tokens when the likeliest is only part of a character."""
    if not all(label.isascii() for label in question.labels):
        return True
    if reply.text.removeprefix(lead).strip(" \n\ufffd"):
        raise ModelFailure("no_logprobs")
    return False


def _prompt(case: Case, spec: "Chat", group: _Group) -> tuple[Prompt, Answers]:
    question, words = case.question, spec.recipe.logprobs
    names = shown(question, spec.recipe)
    if group.stem is None:
        size = -(-len(group.labels) // len(words.letters))
        parts = [group.labels[start : start + size] for start in range(0, len(group.labels), size)]
        answers = list(zip(words.letters, parts, strict=False))
        lines = (f"{key}: {words.letters_or.join(names[i] for i in part)}" for key, part in answers)
        system = words.letters_system.format(lines="\n".join(lines))
        opening = lead = words.letters_lead
        right = {label: key for key, part in answers for label in part}
    else:
        rests = [question.labels[i][len(group.stem) :] for i in group.labels]
        answers = [(rest.strip(), (i,)) for rest, i in zip(rests, group.labels, strict=True)]
        comma = "; " if any("," in name for name in names) else ", "
        system = words.system.format(labels=comma.join(names[i] for i in question.order))
        opening, lead = words.lead, f"{words.lead} {group.stem}".rstrip()
        spaced = not group.stem or all(rest[0] == " " for rest in rests)
        if spaced and not any(tokens.starts_plainly(answer) for answer, _ in answers):
            lead += " "
        right = dict(enumerate(question.labels))
    ending = ""
    if not spec.prefills:
        ending, opening, lead = words.ask_many, "", ""
        if len(answers) <= len(words.letters):
            ending = words.ask_few.format(answers=", ".join(answer for answer, _ in answers))
    shots = tuple(
        (
            words.user.format(state=shot.state, question=shot.question) + ending,
            f"{opening} {right[shot.label]}".lstrip(),
        )
        for shot in question.shots
        if shot.label in right
    )
    enough = max(words.least_tokens, words.tokens_a_label * len(question.labels))
    wanted = min(spec.checks.top_logprobs, enough)
    # Greedy, because some servers report probabilities after the temperature.
    fields = {"max_tokens": 1, "temperature": 0, "logprobs": True, "top_logprobs": wanted}
    user = words.user.format(state=case.state, question=question.text) + ending
    return Prompt(system=system, shots=shots, user=user, lead=lead, fields=fields), answers


def _stem(question: Question, parent: _Group, labels: tuple[int, ...], token: bytes) -> str | None:
    """The text to continue from, or None where no continuation can tell `labels` apart."""
    if parent.stem is None:
        return None
    names = [question.labels[i] for i in labels]
    common = os.path.commonprefix(names)  # noqa: RUF071
    rest = common[len(parent.stem) :]
    said = len(parent.stem) + len(rest) - len(rest.lstrip()) + len(token.decode(errors="ignore"))
    stem = common[: max(said, common.rfind(" "))].rstrip()
    fits = len(stem) > len(parent.stem) and all(name[len(stem) :].strip() for name in names)
    return stem if fits else None
