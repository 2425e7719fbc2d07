# BoolQ's training passages: Clark et al. (2019), from Wikipedia. CC BY-SA 3.0.
file:
  repo: google/boolq
  commit: 35b264d03638db9f4ce671b711558bf7ff0f80d5
  path: data/train-00000-of-00001.parquet
  sha256: 4f028e992c0bd4df30b9f056f4946b64f5c23028034ff0ed5ea467d8538cc623
column: passage
# Targets in LocalJev's published run. A fixed list keeps long inputs the same as a sample grows.
skip_rows: [1012, 3713, 5398, 5523, 5709, 5883, 8798, 8965]
