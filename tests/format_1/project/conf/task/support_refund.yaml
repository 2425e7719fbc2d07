# Model-labelled demonstration data.
type: noul
question: Does the customer ask for money back?
file: examples/support.csv
text: message
label: refund
demo: true
