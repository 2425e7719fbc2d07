# Model-labelled demonstration data.
type: choice
question: What is the customer's message about?
file: examples/support.csv
text: message
label: team
options: [billing, delivery, login, software]
demo: true
