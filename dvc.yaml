# probe ► fetch ► sample ► infer ► score ► report
#    └───────────────────► speed ───┘
#
# Each stage is the module of the same name in the package bakeoff.stages.
# probe always runs. The other stages depend on its fingerprints, so that they rerun only for
# a change that matters. Even then, infer and speed ask only what the journal does not have.
stages:
  probe:
    cmd: python -m stages.probe
    always_changed: true
    outs:
      - work/probe: {cache: false}

  fetch:
    cmd: python -m stages.fetch
    deps:
      - work/probe/code/fetch.json
      - work/probe/file/downloads.json
    outs:
      - work/fetched.json

  sample:
    cmd: python -m stages.sample
    deps:
      - work/probe/code/sample.json
      - work/probe/file/data.json
      - work/fetched.json
    params: [tasks, samples_per_task, seed, background, background_words, target_position]
    outs:
      - work/sample.json: {push: false}  # holds source text

  infer:
    cmd: python -m stages.infer
    deps:
      - work/probe/code/infer.json
      - work/probe/model
      - work/sample.json
    params:
      - params.yaml:
    outs:  # `persist` turns off DVC's run cache: the journal alone says what has been answered
      - work/answers.json: {persist: true}

  speed:
    foreach: ${speed_models}
    do:
      cmd: python -m stages.speed model=${item}
      deps:
        - work/probe/code/speed.json
        - work/probe/model/${item}.json
      params: [speed_quick, speed_reps, trial]
      outs:
        - work/speed/${item}.json

  score:
    cmd: python -m stages.score
    deps:
      - work/probe/code/score.json
      - work/answers.json
      - work/speed
    params:
      - params.yaml:
    outs:
      - results/manifest.json
      - results/results.jsonl
      - results/warmups.jsonl
      - results/summary.json
      - results/plots
    metrics:
      - results/metrics

  report:
    cmd: python -m stages.report
    deps:
      - work/probe/code/report.json
      - results/manifest.json
      - results/summary.json
    outs:  # `persist` turns off DVC's run cache, which would skip the copy to runs/
      - results/report.md: {persist: true}
      - results/report.html: {persist: true}

# So that `dvc params diff` and `dvc exp diff` show a changed question, variant or model.
params:
  - conf/task
  - conf/model

plots:
  - results/plots/accuracy.json:
      title: Accuracy by input length
      template: conf/plot.json
      x: words
      y: accuracy
  - results/plots/reliability.json:
      title: Reliability
      template: conf/plot.json
      x: confidence
      y: right
