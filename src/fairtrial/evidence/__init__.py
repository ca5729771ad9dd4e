"""The evidence folder, format 1: how it is appended to and read. Nothing here runs a model."""
