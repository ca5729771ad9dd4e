"""`python:` arms: someone's own decision code, run as shipped inside the sandbox."""
