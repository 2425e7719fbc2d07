# SST-5: Socher et al. (2013), in SetFit's copy. No licence stated.
type: score
question: What is the sentiment of the film review?
file:
  repo: SetFit/sst5
  commit: e51bdcd8cd3a30da231967c1a249ba59361279a3
  path: test.jsonl
  sha256: 1384216112a34f3d70b6fa210762f3399bb080410c0456ac6e54a5cb413f04b2
split: test
text: text
label: label
options: [very negative, negative, neutral, positive, very positive]
codes: [0, 1, 2, 3, 4]
balance: true
