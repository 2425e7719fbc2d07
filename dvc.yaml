# probe ► fetch ► sample ► infer ► score ► report
#    └───────────────────► speed ───┘
#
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
      - work/probe/data
      - work/fetched.json
    params: [tasks, samples_per_task, seed, background, background_words, target_position]
    outs:
      - work/sample.json: {push: false}  # holds source text

  infer:
    matrix:
      model: ${models}
      readout: ${readouts}
      policy: ${cache_policies}
    cmd: python -m stages.infer model=${item.model} readout=${item.readout} cache_policy=${item.policy}
    deps:
      - work/probe/code/infer.json
      - work/probe/model/${item.model}.json
      - work/sample.json
    params: [seed, background_words, target_position, trial, concurrency, request]
    outs:
      - work/answers/${item.model}/${item.readout}.${item.policy}.json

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
      - work/sample.json
      - work/answers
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
