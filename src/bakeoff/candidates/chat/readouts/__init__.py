"""From a question to requests, and from replies to probabilities."""

from bakeoff.candidates.chat.readouts import logprobs, systemone, written

READOUTS = {"json": written.read, "logprobs": logprobs.read, "systemone": systemone.read}
# Part of the journal's key. Raise one whenever the same replies would give another answer.
REVISIONS = {"json": 1, "logprobs": 1, "systemone": 1}
