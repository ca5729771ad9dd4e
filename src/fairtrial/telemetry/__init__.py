"""Readings of the machine: the guard, the GPU, energy and time."""
