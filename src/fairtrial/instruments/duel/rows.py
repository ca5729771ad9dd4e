"""What a duel writes down. No row holds a text, so a sealed set's figures can be recounted too."""

from msgspec import Struct, field

from fairtrial.digests import sha256
from fairtrial.instruments.duel.rollouts import Rollout
from fairtrial.instruments.duel.rule import Pair, Reason
from fairtrial.instruments.protocol import Key, Row
from fairtrial.models.requests import Usage
from fairtrial.study.sealing import Seal


class Marks(Struct, frozen=True):
    """All that the figures need of a rollout."""

    thought_chars: int
    action_bytes: int
    leaks: bool
    command: str
    """A hash, keyed in a sealed set. So is `first_word`."""
    first_word: str

    @classmethod
    def of(cls, rollout: Rollout, seal: Seal | None) -> "Marks":
        command, first_word = (
            seal.name(f"command {text}") if seal else sha256(text.encode())[:16]
            for text in (rollout.command, rollout.first_word)
        )
        return cls(
            len(rollout.thought.strip()), len(rollout.action.encode()), rollout.leaks, command, first_word
        )


class RolloutRow(Row, kw_only=True, omit_defaults=True):
    """An arm's rollout, or one reference. It has either `marks` or a reason for being `invalid`."""

    index: int = 0
    """Which of the turn's references it is."""
    marks: Marks | None = None
    invalid: Reason | None = None
    reply: str | None = None
    """The blob of what a model wrote."""
    usage: Usage | None = None
    pairs: list[Pair] = field(default_factory=list)
    """A recorded arm's values."""
    lp_own: float | None = None
    """A recorded reference's, as is `lp_empty`."""
    lp_empty: float | None = None

    def key(self) -> Key:
        return (self.item, self.index)


Sums = list[float | None]
"""An action's summed log-probability, for each reference. None where it was not or could not be scored."""


class Reading(Struct, omit_defaults=True):
    """The teacher on one thought."""

    references: Sums
    action: float | None = None
    """The same for the arm's own action; `action_empty` is that given the empty thought."""
    action_empty: float | None = None
    invalid: Reason | None = None
    habit: str | None = None
    """The blob of the arm's closing phrase, if the thought ends with it."""


class ScoreRow(Row, kw_only=True, omit_defaults=True):
    """Everything that the teacher was made to read on one turn."""

    empty: Sums = field(default_factory=list)
    """Given the empty thought. None marks a dropped reference."""
    readings: dict[str, Reading] = field(default_factory=dict)
    """By `ARM`, `ARM.cue.NAME` and `ARM.placebo`. Reference J's own thought stands as the arm `teacher.J`."""
    refused: bool = False
    """The echo-bias check refused the mix, so nothing was scored."""


class EchoRow(Row, kw_only=True, omit_defaults=True):
    """One turn's recorded values, recomputed."""

    values: dict[str, list[tuple[float, float]]] = field(default_factory=dict)
    """For each recorded arm, lp(y|z) as recorded and as this teacher gives it, pair by pair."""
    needed: bool = True
    """False where a smaller sample had settled the question."""
