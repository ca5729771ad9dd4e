"""Controlled trials for language models."""
