"""LocalScore's scenarios and formula."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean

import msgspec

# Prompt and generated tokens.
SCENARIOS = (
    (1024, 16), (4096, 256), (2048, 256), (2048, 768), (1024, 1024),
    (1280, 3072), (384, 1152), (64, 1024), (16, 1536),
)  # fmt: skip
DOCUMENT_VERSION = 1
WARM_UP = (1024, 16)
WINDOW = max(map(sum, SCENARIOS))
BANDS = ((1000, "excellent"), (250, "acceptable to good"), (100, "poor"), (0, "very poor"))
# What can qualify a score: its key in a result, and how it is shown.
CAVEATS = {
    "estimate": "estimate",
    "short_replies": "short replies",
    "lower_bound": "lower bound",
    "busy": "under other load",
}
LOWER_BOUND = "client, in blocks"  # the source of a timing whose phases could not be told apart


class Timing(msgspec.Struct, frozen=True, kw_only=True):
    """One repetition, with the lengths that it really had."""

    n_prompt: int
    n_gen: int
    prompt_tps: float
    gen_tps: float
    ttft_ms: float
    total_ms: float
    source: str  # whose clock gave the rates: server, client, or estimate
    watts: float | None = None
    busy: bool | None = None
    measured_at: str | None = None


def name(scenario: Sequence[int]) -> str:
    return f"pp{scenario[0]}+tg{scenario[1]}"


def formula(prompt_tps: float, gen_tps: float, ttft_ms: float) -> float:
    return 10 * math.cbrt(prompt_tps * gen_tps * 1000 / ttft_ms)


def summary(rates: Sequence[tuple[float, float, float]]) -> dict[str, float]:
    """From each scenario's prompt rate, generation rate and first-token time. Means come first."""
    prompt, generation, ttft = map(fmean, zip(*rates, strict=True))
    return {
        "avg_prompt_tps": prompt,
        "avg_gen_tps": generation,
        "avg_ttft_ms": ttft,
        "performance_score": formula(prompt, generation, ttft),
    }


def caveats(own: Mapping[str, object]) -> list[str]:
    return [words for key, words in CAVEATS.items() if own.get(key)]


def band(score: float) -> str:
    return next(word for floor, word in BANDS if score >= floor)
