"""Match the most likely first tokens of a reply to the answers that they begin."""

import functools
import math
import re
import unicodedata
import zlib
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

from bakeoff.candidates.chat.recipe import Logprobs
from bakeoff.servers.chat import Completion
from bakeoff.servers.client import dig

_ROUNDING = 1e-7  # listed probabilities that sum to 1 may still leave this much
_BYTE_PIECE = re.compile(r"<0x([0-9A-F]{2})>")
# GPT-2 vocabularies spell each byte as one printable character.
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_OTHERS = [byte for byte in range(256) if byte not in _PRINTABLE]
_PIECE_BYTES = {chr(b): b for b in _PRINTABLE} | {chr(256 + n): b for n, b in enumerate(_OTHERS)}


class Token(NamedTuple):
    text: str
    raw: Any  # its bytes, if the server gives them
    probability: float


@dataclass(frozen=True)
class Match:
    members: tuple[int, ...]  # the answers that the token may begin
    prefix: bytes
    probability: float
    doubtful: bool = False  # longer tokens show that these answers are seldom spelt with it


def listed(reply: Completion) -> list[Token]:
    """The likeliest first tokens of a reply."""
    entries = dig(reply.body, "choices", 0, "logprobs", "content", 0, "top_logprobs")
    found = []
    for entry in entries if isinstance(entries, list) else []:
        if isinstance(entry, dict):
            text, logprob = entry.get("token"), entry.get("logprob")
            if isinstance(text, str) and isinstance(logprob, int | float) and logprob == logprob:
                probability = math.exp(min(0, max(logprob, -700)))
                found.append(Token(text, entry.get("bytes"), probability))
    return found


def by_word(found: list[Token], least: float) -> dict[int, float]:
    """The probability of each word that has `least`. It may echo the input, so a hash names it."""
    summed: dict[str, float] = defaultdict(float)
    for token in found:
        summed[token.text.strip().lower()] += token.probability
    return {
        zlib.crc32(word.encode(errors="replace")): round(probability, 6)
        for word, probability in summed.items()
        if probability >= least
    }


def most_unlisted(found: list[Token], on_labels: float, labels: int) -> float:
    """The most that is likely for each of so many labels that none of these tokens begins.

    None is likelier than the least likely token, and labels are taken to hold no more of the
    probability that is left over than they do of the listed.
    """
    if not found:
        return _ROUNDING
    probabilities = [token.probability for token in found]
    left = (1 - sum(probabilities)) * on_labels / sum(probabilities)
    return min(*probabilities, max(left, _ROUNDING) / labels)


def match(found: list[Token], answers: tuple[str, ...], recipe: Logprobs) -> list[Match]:
    """One match per distinct beginning, summed over its spellings."""
    index = _prefixes(answers)
    mass: dict[bytes, float] = defaultdict(float)
    opaque = 0.0
    for token, raw, probability in found:
        if prefix := next((p for p in _readings(token, raw) if p in index), None):
            mass[prefix] += probability
        elif token in (" ", "Ġ", "▁") or "\ufffd" in token:
            opaque += probability

    filler = recipe.filler.encode().split()
    words = {p for p in mass if p not in filler or any(_ends_word(answers[i], p) for i in index[p])}
    longest: dict[int, int] = {}
    for prefix in words:
        for member in index[prefix]:
            longest[member] = max(longest.get(member, 0), len(prefix))
    matches = []
    for prefix in sorted(words):
        members = index[prefix]
        waiting = tuple(member for member in members if longest[member] == len(prefix))
        if len(waiting) == 1 and _ends_word(answers[waiting[0]], prefix):
            goes_on = recipe.divides_beginnings and _letter_follows(answers[waiting[0]], prefix)
            members = members if goes_on else waiting
        # A short piece of a word counts only where no longer token shows how such words are spelt.
        telling = len(prefix) >= 3 or any(_ends_word(answers[i], prefix) for i in members)
        if waiting == members or (telling and (waiting or len(members) == 1)):
            matches.append(Match(members, prefix, mass[prefix]))
        elif recipe.divides_beginnings and len(members) > 1:
            matches.append(Match(members, prefix, mass[prefix], doubtful=True))
    # A lone space or a broken character may begin any answer that does not start with a letter.
    hidden = tuple(i for i, a in enumerate(answers) if i not in longest and not starts_plainly(a))
    if opaque and hidden:
        matches.append(Match(hidden, b"", opaque))
    return matches


def starts_plainly(answer: str) -> bool:
    """Whether tokenizers join a leading space to it, as they do for Latin words."""
    return answer[0].isascii() and answer[0].isalpha()


@functools.lru_cache(maxsize=1024)
def _prefixes(answers: tuple[str, ...]) -> dict[bytes, tuple[int, ...]]:
    index: dict[bytes, set[int]] = defaultdict(set)
    for member, answer in enumerate(answers):
        for spelling in (answer.lower().encode(), answer.encode()):
            for end in range(1, len(spelling) + 1):
                index[spelling[:end]].add(member)
    return {prefix: tuple(sorted(members)) for prefix, members in index.items()}


def _readings(token: str, raw: Any) -> list[bytes]:
    """The bytes that a token may stand for: servers send text, bytes or vocabulary pieces."""
    if token.isascii() and token and token[0] != "<":
        text = token.lower().encode().strip()
        if not isinstance(raw, list) or len(raw) <= len(token):
            return [text, text.lstrip(b"\"'*`")]
    found = [token.replace("▁", " ").encode(errors="replace")]
    if isinstance(raw, list) and all(type(byte) is int and 0 <= byte < 256 for byte in raw):
        found = [bytes(raw)] if raw and bytes(raw) != token.encode(errors="replace") else found
    if piece := _BYTE_PIECE.fullmatch(token):
        found.append(bytes.fromhex(piece[1]))
    if all(character in _PIECE_BYTES for character in token):
        found.append(bytes(_PIECE_BYTES[character] for character in token))
    return [
        each.decode(errors="surrogateescape").strip().lower().encode(errors="surrogateescape")
        for each in found
    ]


def _ends_word(answer: str, prefix: bytes) -> bool:
    """Or may end one: in many scripts a letter or two is a word."""
    return not answer.lower().encode()[len(prefix) : len(prefix) + 1].isalnum()


def _letter_follows(answer: str, prefix: bytes) -> bool:
    """Or the rest of a character, or a mark such as a Devanagari vowel."""
    following = answer.lower().encode()[len(prefix) :].decode(errors="replace")[:1]
    return following == "\ufffd" or unicodedata.category(following or " ")[0] in "LMN"
