"""The worker's side of a local model: requests become token ids, and token ids become readings."""
