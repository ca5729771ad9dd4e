"""Models that run through transformers. Only `worker` and `engine` import torch."""
