"""Turns units into rows. It is the trusted half of a run, and the only writer."""
