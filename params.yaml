# What to measure. Names refer to files under conf/model, conf/task and conf/background.
models: [tfidf, minilm, smollm2_135m]
readouts: [auto]  # auto, logprobs, json, systemone
tasks: [support_team, support_refund, support_mood]
samples_per_task: 2000  # in a race, the most
learn: true  # set rows apart for the candidates to learn from
race: true  # stop asking once the verdict is settled
seed: 20260918
trial: 1  # raise it to measure everything afresh

# Bury the evidence among this many irrelevant words.
background: neutral
background_words: [0, 16]
target_position: middle  # start, middle, end

cache_policies: [shared-prefix]  # bust-prefix, shared-prefix
concurrency: 1
request:
  temperature: 0
  max_output_tokens: 256
  corrective_retries: 2
  timeout_s: 90
  warmups: 2

# How to judge. Accuracies are fractions.
margin: 0.05  # this close to the best counts as good enough
min_accuracy: null
max_p95_ms: null
target_accuracy: 0.95  # for the confidence threshold

# LocalScore's speed test. An empty list turns it off.
speed_models: [smollm2_135m]
speed_quick: true
speed_reps: 1
