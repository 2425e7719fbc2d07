# AG News: A. Gulli's corpus, labelled by Zhang, Zhao and LeCun (2015). Licence unknown.
type: choice
question: What is the topic of the news article?
file:
  repo: fancyzhx/ag_news
  commit: eb185aade064a813bc0b7f42de02595523103ca4
  path: data/test-00000-of-00001.parquet
  sha256: 71de87ec66bc5737752a2502204dfa6d7fe9856ade3ea444dc6317789a4f13fb
split: test
text: text
label: label
options: [world, sports, business, science_technology]
codes: [0, 1, 2, 3]
balance: true
shuffle_options: true
