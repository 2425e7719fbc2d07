"""Time one streamed reply."""

import time
from typing import Any

import msgspec

from bakeoff.errors import ServerFault
from bakeoff.servers import chat
from bakeoff.servers.client import dig
from bakeoff.servers.dialects import dialect
from bakeoff.servers.serving import Served
from bakeoff.speed.score import LOWER_BOUND, Timing

TIMEOUT_S = 3600
BLOCK = 32  # so many tokens at once were not written one by one
# Per dialect: where the prompt's and the generation's durations are, and their unit in seconds.
_PHASES = {
    "timings": ("prompt_ms", "predicted_ms", 0.001),
    "usage": ("prompt_eval_duration", "generation_duration", 1),
    "metrics": ("time_to_first_token_ms", "generation_time_ms", 0.001),
}


class TooShort(ServerFault):
    """The model stopped before a generation rate could be seen."""


def timed(served: Served, path: str, fields: dict[str, Any]) -> Timing:
    streaming = {"stream": True, "stream_options": {"include_usage": True}}
    content = msgspec.json.encode(chat.body(served.model, fields | streaming))
    arrivals: list[tuple[float, int]] = []  # when each piece of output came, and its characters
    told: dict[str, Any] = {}
    finished = False
    start = time.perf_counter()
    for event in served.client.stream(path, content, TIMEOUT_S):
        moment = time.perf_counter() - start
        choice = dig(event, "choices", 0)
        text = "".join(chat.texts(dig(choice, "delta"))) or dig(choice, "text")
        if text and isinstance(text, str):
            if not arrivals:
                chat.check_speaker(served.model, event)
            arrivals.append((moment, len(text)))
        finished = finished or bool(dig(choice, "finish_reason"))
        told |= {key: event[key] for key in _PHASES if event.get(key)}
    total = time.perf_counter() - start

    usage = chat.usage(told)
    if not finished:
        raise ServerFault("The stream was empty or broke off before its end.")
    if not usage.input_tokens or usage.output_tokens is None:
        raise ServerFault("The server counted no tokens, and chunks are no measure of them.")
    if not arrivals or usage.output_tokens < 2:
        raise TooShort("The model stopped at once.")
    prompt_tokens, tokens = usage.input_tokens, usage.output_tokens
    if (usage.cached_tokens or 0) > max(32, prompt_tokens / 10):
        raise ServerFault("The server took the prompt from its cache.")

    first, last = arrivals[0][0], arrivals[-1][0]
    in_first = _tokens_in_first(arrivals, tokens)
    phases = _server_phases(served, told)
    if in_first >= min(tokens, BLOCK):
        prompt_s, gen_tps, source = _in_blocks(phases, tokens, first, last)
    elif _possible(*phases, first, last - first, total):
        prompt_s, generation_s = phases
        # The first token comes out of the prompt's pass, so n tokens take n - 1 steps.
        gen_tps, source = (tokens - 1) / generation_s, "server"
    else:
        gen_tps, source = (tokens - in_first) / (last - first), "client"
        prompt_s = max(first - (in_first - 1) / gen_tps, first / 100)
    return Timing(
        n_prompt=prompt_tokens,
        n_gen=tokens,
        prompt_tps=(prompt_tokens - (usage.cached_tokens or 0)) / prompt_s,
        gen_tps=gen_tps,
        ttft_ms=first * 1000,
        total_ms=total * 1000,
        source=source,
    )


def _server_phases(served: Served, told: dict[str, Any]) -> tuple[float, float]:
    """The server's own durations of the prompt and the generation; 0 where it gives none."""
    if not (block := dialect(served.model.server.kind).timings):
        return 0, 0
    prompt, generation, unit = _PHASES[block]
    durations = [chat.number(dig(told, block, name)) or 0 for name in (prompt, generation)]
    return durations[0] * unit, durations[1] * unit


def _possible(
    prompt_s: float, generation_s: float, first: float, span: float, total: float
) -> bool:
    """Whether a server's durations fit what our clock saw."""
    return (
        first / 4 < prompt_s <= first * 1.02
        and span * 0.8 < generation_s
        and total / 2 < prompt_s + generation_s <= total * 1.02
    )


def _in_blocks(
    phases: tuple[float, float], tokens: int, first: float, last: float
) -> tuple[float, float, str]:
    """A diffusion model writes a whole block before it sends any, so our clock sees one phase."""
    prompt_s, generation_s = phases
    has_first_block = 0 < prompt_s < first * 0.95 and generation_s > last - first * 0.95
    if has_first_block and last / 2 < prompt_s + generation_s <= last * 1.02:
        return prompt_s, tokens / generation_s, "server"
    return first, tokens / last, LOWER_BOUND


def _tokens_in_first(arrivals: list[tuple[float, int]], tokens: int) -> int:
    """Usage gives only the total, so a chunk of several tokens goes by its share of the text."""
    first = arrivals[0][0]
    characters = sum(size for _, size in arrivals)
    # A block may be sent as several chunks at once.
    at_once = sum(size for moment, size in arrivals if moment <= first * 1.005)
    if (burst := round(tokens * at_once / characters)) >= min(tokens, BLOCK):
        return burst
    if len(arrivals) >= 0.8 * tokens:
        return 1
    return min(tokens - 1, max(1, round(tokens * arrivals[0][1] / characters)))
