"""One module a command. Each has a `command`, and its docstring is its line in the help."""
