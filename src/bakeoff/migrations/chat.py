"""A chat model and its answers, as version 1 of a winner, journal or run holds them."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec

from bakeoff.candidates.calibration import Calibration
from bakeoff.candidates.chat.recipe import CURRENT, Recipe
from bakeoff.candidates.chat.spec import Chat
from bakeoff.config import Model
from bakeoff.records import Checks, Decision, Identity

Plain = dict[str, Any]


def chat_of_version_1(
    model: Plain,
    identity: Plain,
    checks: Plain,
    request: Plain,
    cache_policy: str,
    longest_tokens: int,
    calibration: Plain | None,
) -> Chat:
    """A recipe's defaults are that version's, and checks with no quirks add no prefill."""
    return Chat.of(
        msgspec.convert(model, Model),
        msgspec.convert(identity, Identity),
        checks=msgspec.convert(checks, Checks),
        request=request,
        cache_policy=cache_policy,
        salt="",  # its references were random
        recipe=Recipe(),
        longest_tokens=longest_tokens,
        calibration=msgspec.convert(calibration, Calibration | None),
    )


def read_alike(readout: str, labels: Sequence[str], old: Decision) -> bool:
    """Whether the same replies are sure to give the same answer under the present recipe."""
    if readout == "systemone":  # LocalJev's invalid output was tried again, off the clock
        return not any(attempt.status in (502, 503) for attempt in old.attempts)
    if readout == "json":  # the output limit may have grown
        least = CURRENT.json.frame_tokens + CURRENT.json.tokens_a_label * len(labels)
        cut = [attempt for attempt in old.attempts if attempt.finish_reason == "length"]
        return all((attempt.output_tokens or least) >= least for attempt in cut)
    if old.probabilities and 0 in old.probabilities:
        return False
    starts = [{label.encode()[:1], label.lower().encode()[:1]} for label in labels]
    counts = Counter(start for own in starts for start in own)
    sharing = [n for n, own in enumerate(starts) if any(counts[start] > 1 for start in own)]
    if not sharing:
        return True
    if not old.probabilities:
        return old.error != "no_label"
    if not all(labels[n].isascii() for n in sharing):
        return False
    # The tokens were not kept, so all that fell on no label may have been a shared beginning.
    on_labels, best = old.label_mass or 0, max(old.probabilities)
    leader = old.probabilities.index(best)
    gaps = [(best - old.probabilities[n]) * on_labels for n in sharing if n != leader]
    return min(gaps) > 1 - on_labels
