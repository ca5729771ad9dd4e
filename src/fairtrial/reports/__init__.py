"""Results drawn for people: the terminal summary, `results.md` and `report.html`."""
