"""`fairtrial check`"""

import textwrap
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from fairtrial.evidence.history import History
from fairtrial.evidence.lock import PassPin
from fairtrial.registration.draft import drafting
from fairtrial.registration.trial import StudyPath, study_folder

MAX_FAMILY = 7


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
        """Subjects that have the same figures share an entry, and a long family is given by one example."""
        metrics = defaultdict(list)
        for name in self.figures:
            *owner, metric = name.split(".", 2)
            metrics[".".join(owner)].append(metric)
        subjects = defaultdict(list)
        for subject, names in metrics.items():
            subjects[tuple(_shortened(names))].append(subject)
        wrap = textwrap.TextWrapper(
            100, initial_indent="    ", subsequent_indent="    ", break_long_words=False
        )
        lines = [f"Figures that a claim may use (--json lists all {len(self.figures):,}):"]
        for shown, owners in subjects.items():
            lines.append(
                f"  {', '.join(f'{owner}.*' for owner in owners)}, as in {owners[0]}.{_example(metrics[owners[0]])}"
            )
            lines += wrap.wrap(", ".join(shown))
        return lines


def _example(metrics: list[str]) -> str:
    return next((metric for metric in metrics if f"{metric}_low" in metrics), metrics[0])


def _shortened(metrics: list[str]) -> list[str]:
    families, known = defaultdict(list), set(metrics)
    for metric in metrics:
        if not metric.endswith(("_low", "_high")):
            families[metric.partition(".")[0]].append(metric + "[_low|_high]" * (f"{metric}_low" in known))
    return [
        shown
        for names in families.values()
        for shown in (names if len(names) <= MAX_FAMILY else [f"{names[0]} (+{len(names) - 1} like it)"])
    ]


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
