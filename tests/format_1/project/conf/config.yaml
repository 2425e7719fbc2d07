# The settings are in ../params.yaml. This file adds what only a command line sets.
defaults:
  - ../params@_global_
  - preset@_global_: null
  - model: null
  - background: null
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

readout: null       # one readout, instead of `readouts`
cache_policy: null  # one policy, instead of `cache_policies`
limit: null         # a pilot on the first N examples
retime: false       # ask again what was timed under other load or on battery

hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: .bakeoff/sweeps/${now:%Y%m%d-%H%M%S}
  sweeper:
    _target_: hydra_plugins.bakeoff_sweeper.sweeper.Sweeper
