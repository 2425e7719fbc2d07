"""Tell whether a time may have come from a server's cache of the whole prompt."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from bakeoff import files
from bakeoff.records import Attempt, Case
from bakeoff.servers.client import is_local, origin

if TYPE_CHECKING:
    from bakeoff.candidates.chat.spec import Chat

HASH_BYTES = 8
FILE_BYTES = 2048 * HASH_BYTES  # in 256 files, which keep the latest 260,000 prompts or more


@functools.cache
def _address(url: str) -> str:
    """One name for a server, however it is written."""
    return f"local:{urlsplit(origin(url)).port}" if is_local(url) else origin(url).casefold()


def note(spec: "Chat", case: Case) -> bool:
    """Remember that `case` is being sent, and say whether it may have been before."""
    if spec.model.embedded:  # it starts empty, and reports what it reuses
        return False
    prompt = spec.first_prompt(case)
    # Another question about the same text leaves only its own few words to be read.
    cached = (prompt.system, prompt.shots, case.state, spec.reference(prompt, 0))
    name = str(spec.id).removesuffix(":latest").casefold()
    reader = (_address(spec.server["url"]), name, spec.identity.weights)
    mark = bytes.fromhex(files.digest(reader, cached))
    # Those who are told to take turns at one lock also share their servers.
    folder = os.environ.get("BAKEOFF_LOCK_DIR") or files.cache_dir()
    try:
        return _add(mark[-HASH_BYTES:], Path(folder, "sent", mark[:1].hex()))
    except OSError:
        return True


def may_have_served(spec: "Chat", case: Case, attempts: Sequence[Attempt], noted: bool) -> bool:
    """What the server reports of its cache settles it. Otherwise any earlier sending counts."""
    answered = [n for n, a in enumerate(attempts) if a.kind != "server_fault" and a.status == 200]
    if not answered:
        return False
    if any(attempt.kind == "server_fault" for attempt in attempts[answered[0] :]):
        return True  # a later step was sent twice
    read = _share_read(spec, case, attempts[answered[0]])
    if read is not None and not 1 / 4 <= read < 1 / 2:
        return read < 1 / 4
    # An earlier trial may have run on another machine, or before prompts were remembered.
    retrial = spec.cache_policy == "shared-prefix" and spec.trial > 1 and not spec.model.embedded
    return noted or retrial or answered[0] > 0


def _share_read(spec: "Chat", case: Case, attempt: Attempt) -> float | None:
    """How much the server read, of the tokens that the policy does not let it reuse."""
    if attempt.cached_tokens is None or not attempt.input_tokens:
        return None
    own = 1.0
    if spec.cache_policy == "shared-prefix":
        prompt = spec.first_prompt(case)
        shared = prompt.system + "".join(map("".join, prompt.shots)) + str(prompt.questions or "")
        own = len(prompt.user.encode()) / len((shared + prompt.user).encode())
    return attempt.tokens_read / (attempt.input_tokens * own)


def _add(mark: bytes, path: Path) -> bool:
    try:
        known = path.read_bytes()
    except FileNotFoundError:
        path.parent.mkdir(parents=True, exist_ok=True)
        known = b""
    # Also if it is known, so that what is sent often is never the oldest.
    with path.open("ab") as file:
        file.write(mark)
    if len(known) >= FILE_BYTES:
        files.write(path, known[-FILE_BYTES // 2 :] + mark)
    return mark in known
