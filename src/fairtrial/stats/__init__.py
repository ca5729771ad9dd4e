"""Estimates and tests, as pure functions over arrays. An undefined result is None, never NaN."""
