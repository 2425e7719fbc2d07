# Plain text, one passage per line.
file: examples/background.txt
