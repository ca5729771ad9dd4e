"""Two `python:` arms. One returns an option, and the other a probability for each."""

import json
import re
from pathlib import Path


class AlwaysBilling:
    def choose(self, input, question, options):
        return "billing"


class Keywords:
    def __init__(self):
        self.keywords = json.loads(Path("keywords.json").read_text())

    def choose(self, input, question, options):
        words = re.findall(r"[a-z]+", input.lower())
        weights = {team: 1 + 4 * sum(word in self.keywords[team] for word in words) for team in options}
        weights["billing"] += 0.5  # With no keyword, lean to today's rule.
        return {team: weight / sum(weights.values()) for team, weight in weights.items()}
