type: choice
question: What colour is it?
file: colours.csv
text:
- text
label: label
options:
- blue
- green
- red
