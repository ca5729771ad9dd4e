"""The torch side of the local model. It sees token ids only."""
