"""An answer as users get it."""

import math
from typing import Any

from bakeoff.deploy.winner import Winner
from bakeoff.records import Answer


def clears_threshold(winner: Winner, answer: Answer) -> bool:
    if winner.threshold is None or answer.prediction is None or not answer.probabilities:
        return False
    if winner.threshold_on == "raw_probabilities" and answer.raw_probabilities:
        # It was certified for the raw answer, so it covers no other.
        unchanged = answer.prediction == answer.raw_prediction
        return unchanged and answer.raw_probabilities[answer.prediction] >= winner.threshold
    return answer.probabilities[answer.prediction] >= winner.threshold


def typed(winner: Winner, answer: Answer) -> dict[str, Any]:
    kind, labels, final = winner.task.type, winner.task.labels, answer.probabilities
    found: dict[str, Any] = {"type": kind}
    if answer.prediction is None or not final:
        found["error"] = answer.error
    else:
        keys = labels
        if kind == "choice":
            found["choice"] = labels[answer.prediction]
        elif kind == "noul":
            found["noul"] = final[1]
        else:
            keys = [str(level) for level in range(len(labels))]
            found["score"] = sum(level * p for level, p in enumerate(final))
            found["legend"] = dict(zip(keys, labels, strict=True))
        entropy = -sum([p * math.log(p) for p in final if p])
        found |= {
            "label": labels[answer.prediction],
            "probability": final[answer.prediction],
            "probabilities": dict(zip(keys, final, strict=True)),
            "raw_probabilities": dict(zip(keys, answer.raw_probabilities or final, strict=True)),
            "confidence": max(0.0, 1 - entropy / math.log(len(labels))),
        }
    found["clears_threshold"] = clears_threshold(winner, answer)
    if answer.decided_by:
        found["decided_by"] = answer.decided_by
    return found
