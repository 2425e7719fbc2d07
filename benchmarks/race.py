"""What a race costs beside a fixed sample, simulated: python -m benchmarks.race [TRIALS]"""

import sys

import numpy as np

from benchmarks import simulated

DOUBLING = (1, 2, 4, 8, 16)
LIMITS = (600, 2000)
SLACK = 0.05
# True accuracies, fastest first; each one's time; the share of time to match at each limit.
FIELDS = [
    ((85, 86, 63, 60, 70), (1, 5, 150, 400, 1500), (0.12, 0.03)),
    ((50, 62, 72, 80, 85), DOUBLING, (0.37, 0.29)),
    ((68, 73, 82, 80, 77), DOUBLING, (0.49, 0.16)),
    ((83, 80, 80, 80, 80), DOUBLING, (0.57, 0.17)),
    ((76, 77, 78, 79, 80), DOUBLING, (0.88, 0.85)),
    ((25, 25, 25, 25, 25), DOUBLING, (1, 1)),
]


def races(trials, accuracies, times, limit):
    """The mean share of a fixed sample's time, and how often a candidate is proven."""
    random = np.random.default_rng([limit, *accuracies])
    shares, proven = [], []
    for _ in range(trials):
        draws = simulated.luck(random, len(times), limit)
        scores = [simulated.right(draws, np.array(accuracies) / 100)]
        *_, last = simulated.race(simulated.four_labels(random, limit), scores, times)
        shares.append(np.dot(last.rows, times) / sum(times) / limit)
        proven.append(last.winner() is not None)
    return float(np.mean(shares)), float(np.mean(proven))


def main() -> int:
    trials, missed = int(sys.argv[1]) if sys.argv[1:] else 300, False
    print("| True accuracies | Time, of a fixed 600 | Of 2,000 | Proven at 600 | At 2,000 |")
    print("|---|--:|--:|--:|--:|")
    for accuracies, times, targets in FIELDS:
        shares, proven = zip(*(races(trials, accuracies, times, n) for n in LIMITS), strict=True)
        met = all(share <= target + SLACK for share, target in zip(shares, targets, strict=True))
        cells = [", ".join(map(str, accuracies)), *(f"{each:.0%}" for each in (*shares, *proven))]
        print(f"| {' | '.join(cells)} |{'' if met else ' MISSED'}", flush=True)
        missed |= not met
    return missed


if __name__ == "__main__":
    sys.exit(main())
