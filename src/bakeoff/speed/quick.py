"""Estimate the nine scenarios from short probes at several depths."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from bakeoff.speed.score import Timing

WARM_UP = (256, 16)
PROBES = ((16, 128), (64, 128), (384, 128), (1024, 128), (2048, 256))


def estimate(probes: Sequence[Timing], n_prompt: int, n_gen: int) -> Timing:
    """Attention makes each token's cost grow in a line with the tokens before it."""
    lengths = [probe.n_prompt for probe in probes]

    def per_token(seconds: list[float]) -> float:
        if n_prompt <= lengths[-1]:
            return float(np.interp(n_prompt, lengths, seconds))
        return max(seconds[-1], _line(lengths[-3:], seconds[-3:], n_prompt))

    prompt_s = per_token([1 / probe.prompt_tps for probe in probes])
    first_s = per_token([probe.ttft_ms / 1000 / probe.n_prompt for probe in probes]) * n_prompt
    depths = [probe.n_prompt + probe.n_gen / 2 for probe in probes]
    step_s = _line(depths, [1 / probe.gen_tps for probe in probes], n_prompt + n_gen / 2)
    watts = [probe.watts for probe in probes if probe.watts]
    return Timing(
        n_prompt=n_prompt,
        n_gen=n_gen,
        prompt_tps=1 / prompt_s,
        gen_tps=1 / step_s,
        ttft_ms=first_s * 1000,
        total_ms=(first_s + (n_gen - 1) * step_s) * 1000,
        source=f"estimate from {'/'.join(sorted({probe.source for probe in probes}))}",
        watts=fmean(watts) if watts else None,
        busy=any(probe.busy for probe in probes),
        measured_at=probes[-1].measured_at,
    )


def _line(x: Sequence[float], y: Sequence[float], at: float) -> float:
    slope, intercept = np.polyfit(x, y, 1)
    return max(min(y) / 2, float(intercept + slope * at))
