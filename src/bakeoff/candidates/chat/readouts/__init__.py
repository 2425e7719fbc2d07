"""From a case to requests, and from replies to probabilities."""

from bakeoff.candidates.chat.readouts import logprobs, systemone, written

READOUTS = {"json": written.read, "logprobs": logprobs.read, "systemone": systemone.read}
