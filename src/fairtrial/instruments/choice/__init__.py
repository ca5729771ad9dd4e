"""Does this model decide better than its control? Probabilities over options, under several orders."""
