"""The ways to get logits out of a model, from the quickest to the one that suits any."""
