"""What answers for an arm: a local model, a server, a command or Python code."""
