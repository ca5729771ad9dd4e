"""From the evidence alone to results. Nothing here runs a model, or anything that a study supplies."""
