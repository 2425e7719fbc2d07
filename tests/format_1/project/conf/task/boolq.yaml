# BoolQ: Clark et al. (2019), on passages from Wikipedia. CC BY-SA 3.0.
type: noul
question: Going by the passage, {question}?
file:
  repo: google/boolq
  commit: 35b264d03638db9f4ce671b711558bf7ff0f80d5
  path: data/validation-00000-of-00001.parquet
  sha256: 52355d11524b4b874a9b9dcc278feb10f672d52c4f4eff9872e695ede59820f8
split: validation
text: passage
label: answer
balance: true
