"""Match the most likely first tokens of a reply to the answers that they begin."""

import functools
import math
import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

# Tokens that begin a sentence far more often than a label: " a" is seldom the start of "account".
_FILLER = frozenset(
    b"a an the this that it its i in is of on to as at be we he and for not you there".split()
)
_BYTE_PIECE = re.compile(r"<0x([0-9A-F]{2})>")
# GPT-2 vocabularies spell each byte as one printable character.
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_OTHERS = [byte for byte in range(256) if byte not in _PRINTABLE]
_PIECE_BYTES = {chr(b): b for b in _PRINTABLE} | {chr(256 + n): b for n, b in enumerate(_OTHERS)}


@dataclass(frozen=True)
class Match:
    members: tuple[int, ...]  # the answers that the token may begin
    prefix: bytes
    probability: float


def match(entries: list[Any], answers: tuple[str, ...]) -> list[Match]:
    """One match per distinct beginning, summed over its spellings."""
    index = _prefixes(answers)
    mass: dict[bytes, float] = defaultdict(float)
    opaque = 0.0
    for entry in entries:
        token, logprob = entry.get("token"), entry.get("logprob")
        if not isinstance(token, str) or not isinstance(logprob, int | float) or logprob != logprob:
            continue
        probability = math.exp(min(0, max(logprob, -700)))
        if prefix := next((p for p in _readings(token, entry.get("bytes")) if p in index), None):
            mass[prefix] += probability
        elif token in (" ", "Ġ", "▁") or "\ufffd" in token:
            opaque += probability

    words = {
        p for p in mass if p not in _FILLER or any(_ends_word(answers[i], p) for i in index[p])
    }
    longest: dict[int, int] = {}
    for prefix in words:
        for member in index[prefix]:
            longest[member] = max(longest.get(member, 0), len(prefix))
    matches = []
    for prefix in sorted(words):
        members = index[prefix]
        waiting = tuple(member for member in members if longest[member] == len(prefix))
        if len(waiting) == 1 and _ends_word(answers[waiting[0]], prefix):
            members = waiting
        # A short piece of a word is ignored where a longer token shows how such words are spelt.
        telling = len(prefix) >= 3 or any(_ends_word(answers[i], prefix) for i in members)
        if waiting == members or (telling and (waiting or len(members) == 1)):
            matches.append(Match(members, prefix, mass[prefix]))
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
    return not answer.lower().encode()[len(prefix) : len(prefix) + 1].isalnum()
