"""One file for each command. A command parses its arguments, makes a call and prints the result."""
