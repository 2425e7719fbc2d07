# Model-labelled demonstration data.
type: score
question: How does the customer feel?
file: examples/support.csv
text: message
label: mood
options: [angry, neutral, happy]
demo: true
