"""The pictures. Titles, legends and notes are the page's, where they can wrap."""

MAX_GRID_NAMES = 24
"""A larger grid numbers its rows, and the page names its largest counts."""
