"""Local models on a Ray cluster. The runner stays the only writer; nodes only answer calls."""
