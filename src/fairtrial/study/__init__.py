"""The study file and the files that it names, read into checked values."""
