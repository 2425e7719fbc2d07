# A running Ray cluster: python -m stages.infer -m hydra/launcher=cluster model=a,b
defaults:
  - ray

ray:
  init:
    address: auto
    object_store_memory: null
  remote:
    resources: {bakeoff: 1}  # each worker offers one, so it takes one job at a time
    max_retries: 0
