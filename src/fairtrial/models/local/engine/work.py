"""What the engine is asked to do. This module imports no torch."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Read:
    """A context, and the continuations whose log-probabilities are wanted. None of them is empty."""

    context: Sequence[int]
    continuations: Sequence[Sequence[int]]


@dataclass(frozen=True)
class Sample:
    """A prompt to continue. Temperature 0 is greedy."""

    ids: Sequence[int]
    seed: int
    temperature: float
    max_tokens: int
