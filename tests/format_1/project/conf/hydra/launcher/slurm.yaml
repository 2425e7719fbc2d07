# Slurm: python -m stages.infer -m hydra/launcher=slurm model=a,b
defaults:
  - submitit_slurm

timeout_min: 240
additional_parameters:
  exclusive: true  # other jobs on the node would disturb the times
