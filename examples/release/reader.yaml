{kind: command, command: [python, reader.py]}
