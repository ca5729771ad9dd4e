"""`fairtrial check`"""

import textwrap
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from fairtrial.evidence.history import History
from fairtrial.evidence.lock import PassPin
from fairtrial.registration.draft import drafting
from fairtrial.registration.trial import StudyPath, study_folder

MAX_LISTED = 400


@dataclass(frozen=True)
class Checked:
    passes: dict[str, PassPin]
    planning: list[str]
    remarks: list[str]
    figures: list[str]
    exit_code = 0

    def document(self) -> dict[str, Any]:
        passes = {
            name: {"rows": pin.rows, "tokens": pin.tokens, "longest": pin.longest}
            for name, pin in self.passes.items()
        }
        return {
            "rows": self.rows,
            "passes": passes,
            "planning": self.planning,
            "remarks": self.remarks,
            "figures": self.figures,
        }

    @property
    def rows(self) -> int:
        return sum(pin.rows for pin in self.passes.values())

    def __str__(self) -> str:
        width = max(map(len, self.passes), default=0)
        lines = [*self._figure_lines(), ""]
        for name, pin in self.passes.items():
            tokens = (
                ""
                if pin.tokens is None
                else f", {pin.tokens:,} prompt tokens (the longest has {pin.longest:,})"
            )
            lines.append(f"{name:{width}}  {pin.rows:,} rows{tokens}")
        return "\n".join(
            [*lines, "", *self.remarks, *self.planning, f"The study is sound: {self.rows:,} rows to read."]
        )

    def _figure_lines(self) -> list[str]:
        """Short names in full. Those of each answer, position or group are given once, by an example."""
        plain, families = [], defaultdict(list)
        for name in self.figures:
            parts = name.split(".")
            if len(parts) <= 3 or parts[2] in ("given", "reordered", "first"):
                plain.append(name)
            else:
                families[parts[2]].append(name)
        wrap = textwrap.TextWrapper(100, initial_indent="  ", subsequent_indent="  ", break_long_words=False)
        lines = ["Figures that a claim may use:", *wrap.wrap("  ".join(plain[:MAX_LISTED]))]
        lines += [
            f"  {names[0]}" + f" and {len(names) - 1} like it" * (len(names) > 1)
            for names in families.values()
        ]
        return [*lines, f"  (--json lists all {len(self.figures):,})"]


def check(folder: StudyPath) -> Checked:
    """List every fault in a study, or say what it will read and can detect. Calls no model."""
    path = study_folder(folder)
    history = History.read(path)
    registered = history.lock if history.registered else None
    with drafting(path, registered) as draft:
        lock, remarks = draft.trial.lock, list(draft.remarks)
        if registered is not None and registered.encode() != lock.encode():
            remarks.append(
                "The study differs from the one registered, so `run` will ask for `amend` or `--pinned`."
            )
        return Checked(lock.passes, draft.trial.instrument.planning(), remarks, draft.figures)
