"""From a question to requests, and from replies to probabilities."""

from bakeoff.readouts import logprobs, systemone, written

READOUTS = {"json": written.read, "logprobs": logprobs.read, "systemone": systemone.read}
