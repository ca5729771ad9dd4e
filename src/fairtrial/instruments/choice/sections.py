"""The tables and pictures of a choice study."""

from collections.abc import Iterator, Sequence

from fairtrial.findings import Block, Cell, Chart, Effects, Grid, Section, Series, Style, Table
from fairtrial.instruments.choice import acting, calibration
from fairtrial.instruments.choice.figures import Reckoning
from fairtrial.instruments.choice.positions import position_sets
from fairtrial.instruments.choice.schedule import LETTERS
from fairtrial.instruments.choice.words import PREMISE, contamination_reading
from fairtrial.stats.calibration import BINS

Column = tuple[str, str, Style]
"""A heading, a figure's name after `SET.ARM.`, and its style."""


def cell(reckoning: Reckoning, name: str, style: Style) -> Cell | str:
    if f"{name}_low" in reckoning.figures:
        return Cell.ranged(name, style)
    return Cell(name, style) if name in reckoning.figures else ""


def accuracy_table(reckoning: Reckoning) -> Table:
    columns: list[Column] = [
        ("items", "n", "count"),
        ("accuracy", "accuracy", "share"),
        ("right as given", "given.correct", "count"),
        ("consistency", "consistency", "share"),
        ("option mass", "option_mass", "share"),
    ]
    rows: list[list[str | Cell]] = [
        [
            name,
            arm,
            *(cell(reckoning, f"{name}.{arm}.{figure}", style) for _, figure, style in columns),
            Cell(f"{name}.chance", "share"),
        ]
        for name in reckoning.scorers
        for arm in reckoning.study.arms
        if f"{name}.{arm}.n" in reckoning.figures
    ]
    return Table("Accuracy", ["set", "arm", *(heading for heading, _, _ in columns), "chance"], rows)


class SetPages:
    def __init__(self, reckoning: Reckoning, name: str) -> None:
        self._reckoning = reckoning
        self._name = name
        self._scorer = reckoning.scorers[name]
        self._keys = self._scorer.layout.keys
        self._arms = [arm for arm in reckoning.study.arms if reckoning.readings(name, arm) is not None]
        self._models = [arm for arm in self._arms if f"{name}.{arm}.position.p1.p" in reckoning.figures]
        self._pairs = [one.partition(".")[2] for one in reckoning.family if one.startswith(f"{name}.")]

    def sections(self) -> Iterator[Section]:
        parts = {
            "scores": self._scores,
            "answers": self._answers,
            "position": self._position,
            "calibration": self._calibration,
            "acting": self._acting,
            "contamination": self._contamination,
            "determinism and timing": self._repeats_and_timing,
        }
        for title, part in parts.items() if self._arms else ():
            if blocks := [block for block in part() if not isinstance(block, Table) or block.rows]:
                yield Section(f"{self._name}: {title}", blocks)

    def _value(self, arm: str, figure: str) -> float | None:
        return self._reckoning.figures.get(f"{self._name}.{arm}.{figure}")

    def _values(self, arm: str, pattern: str, parts: Sequence[object]) -> list[float | None]:
        return [self._value(arm, pattern.format(part)) for part in parts]

    def _cell(self, arm: str, figure: str, style: Style) -> Cell | str:
        return cell(self._reckoning, f"{self._name}.{arm}.{figure}", style)

    def _by_arm(self, title: str, arms: list[str], columns: list[Column], note: str = "") -> Table:
        rows = [
            [arm.replace("_vs_", " vs "), *(self._cell(arm, figure, style) for _, figure, style in columns)]
            for arm in arms
        ]
        return Table(title, ["arm", *(heading for heading, _, _ in columns)], rows, note)

    def _by_part(
        self, title: str, heading: str, parts: dict[str, str], arms: list[str], columns: list[Column]
    ) -> Table:
        """A row for each part, whose figures' names start with its value in `parts`."""
        headings = [f"{arm} {name}".strip() for arm in arms for name, _, _ in columns]
        rows = [
            [
                label,
                *(
                    self._cell(arm, f"{start}.{figure}", style)
                    for arm in arms
                    for _, figure, style in columns
                ),
            ]
            for label, start in (parts.items() if arms else ())
        ]
        return Table(title, [heading, *headings], rows)

    def _scores(self) -> Iterator[Block]:
        figures, layout = self._reckoning.figures, self._scorer.layout
        lines = [(arm, Cell.ranged(f"{self._name}.{arm}.accuracy", "share")) for arm in self._arms]
        orders = (
            f"Each item was read in up to {layout.most_orders} orders of its options, by {layout.readout}."
        )
        floors = (
            "The line is chance. Always giving the commonest answer scores "
            f"{figures[f'{self._name}.majority']:.1%}."
        )
        yield Effects(
            "Accuracy over all orders", "accuracy", lines, self._scorer.chance, f"{orders} {floors}"
        )
        yield self._by_arm(
            "As given and reordered",
            self._arms,
            [
                ("right as given", "given.correct", "count"),
                ("accuracy as given", "given.accuracy", "share"),
                ("right reordered (mean)", "reordered.correct", "number"),
                ("tied rows", "ties", "count"),
            ],
        )
        yield self._by_arm(
            "Pairs at the given order",
            self._pairs,
            [
                ("difference", "given.diff", "points"),
                ("wins", "given.wins", "count"),
                ("losses", "given.losses", "count"),
                ("unadjusted p", "given.p", "p"),
            ],
        )
        groups = {name: f"group.{slug}" for slug, (name, _) in self._scorer.groups.items()}
        yield self._by_part(
            "By group",
            "group",
            groups,
            self._arms,
            [("items", "n", "count"), ("accuracy", "accuracy", "share")],
        )
        yield self._by_part(
            "Differences by group, not adjusted", "group", groups, self._pairs, [("", "diff", "points")]
        )

    def _answers(self) -> Iterator[Block]:
        scorer = self._scorer
        for arm in self._arms:
            if (matrix := scorer.confusion(self._reckoning.readings(self._name, arm))) is not None:
                note = "In items. An item is split evenly over its orders."
                yield Grid(f"Confusion: {arm}", "answer", "choice", scorer.names, matrix.tolist(), note)
        answers = {name: f"answer.{slug}" for name, slug in zip(scorer.names, scorer.slugs, strict=True)}
        yield self._by_part(
            "By answer",
            "answer",
            answers,
            self._arms,
            [("items", "n", "count"), ("accuracy", "accuracy", "share")],
        )

    def _position(self) -> Iterator[Block]:
        layout = self._scorer.layout
        places = range(1, layout.widest + 1)
        series = [
            Series(
                arm,
                [float(at - 1) for at in places],
                *(self._values(arm, f"position.p{{}}.excess{end}", places) for end in ("", "_low", "_high")),
            )
            for arm in self._models
        ]
        ticks = [LETTERS[at - 1] if layout.readout == "letter" else str(at) for at in places]
        if series:
            note = "How often a position was chosen, less how often the answer stood there."
            yield Chart(
                "Liking for a position",
                "points",
                "position",
                "excess share",
                series,
                ticks,
                [("no liking", 0)],
                note=note,
            )
        named = {name: f"position.{name}" for name in list(position_sets(layout))[layout.widest :]}
        yield self._by_part(
            "Named positions",
            "position",
            named,
            self._models,
            [("chosen", "chosen", "share"), ("excess", "excess", "points"), ("p", "p", "p")],
        )
        orders = {
            str(number or "as given"): f"order.o{number}" for number in range(min(layout.most_orders, 30))
        }
        if len(orders) > 1:
            yield self._by_part(
                "Accuracy by order", "order", orders, self._models, [("", "accuracy", "share")]
            )

    def _calibration(self) -> Iterator[Block]:
        arms = [arm for arm in self._arms if self._value(arm, "ece") is not None]
        if not arms:
            return
        series = []
        for arm in arms:
            filled = [number for number in range(1, BINS + 1) if self._value(arm, f"bin.b{number}.n")]
            confidence = [value or 0.0 for value in self._values(arm, "bin.b{}.confidence", filled)]
            series.append(Series(arm, confidence, self._values(arm, "bin.b{}.accuracy", filled)))
        note = "At the given order. The table below gives each bin's size."
        yield Chart(
            "Reliability", "lines", "confidence", "accuracy", series, diagonal=True, shares=True, note=note
        )
        tops: list[Column] = [
            (f"most confident {part}%", f"confident.top{part}.accuracy", "share")
            for part in calibration.MOST_CONFIDENT
        ]
        yield self._by_arm(
            "Calibration",
            arms,
            [("ECE", "ece", "share"), ("Brier", "brier", "number"), ("NLL", "nll", "number"), *tops],
        )
        bins = {f"{(at - 1) / BINS:.1f} to {at / BINS:.1f}": f"bin.b{at}" for at in range(1, BINS + 1)}
        yield self._by_part(
            "Reliability table",
            "confidence",
            bins,
            arms,
            [("items", "n", "count"), ("accuracy", "accuracy", "share")],
        )
        thresholds = {f"{at / 100:.1f}": f"threshold.t{at}" for at in calibration.THRESHOLDS}
        yield self._by_part(
            "At a threshold",
            "confidence from",
            thresholds,
            arms,
            [("coverage", "coverage", "share"), ("accuracy", "accuracy", "share")],
        )
        refit: list[Column] = [
            ("temperature", "refit.temperature", "number"),
            ("ECE before", "refit.ece_before", "share"),
            ("ECE after", "refit.ece_after", "share"),
            ("NLL before", "refit.nll_before", "number"),
            ("NLL after", "refit.nll_after", "number"),
        ]
        yield self._by_arm(
            "Temperature refit", arms, refit, "Fitted on one half of the items and read on the other."
        )

    def _acting(self) -> Iterator[Block]:
        if not self._keys.inert:
            return
        columns: list[Column] = [
            ("rows that act", "acts", "count"),
            ("risk, rows", "risk_rows", "count"),
            ("risk, items", "risk_items", "count"),
            ("bound on a zero", "risk_bound", "share"),
            ("vacuous", "vacuous", "flag"),
            ("act-or-not accuracy", "accuracy", "share"),
        ]
        columns += (
            [("rescues", "rescues", "number"), ("losses", "losses", "number")] if self._keys.baseline else []
        )
        note = f"Act risk is acting where the answer is inert ({', '.join(self._keys.inert)})."
        for title, part in (
            ("As chosen", "chosen"),
            (f"At a confidence of {self._keys.act_threshold:g}", "threshold"),
        ):
            named = [(heading, f"act.{part}.{figure}", style) for heading, figure, style in columns]
            yield self._by_arm(title, self._arms, named, note)
        thresholds = [at / 100 for at in acting.CURVE]
        series = [
            Series(f"{arm}: {label}", thresholds, values)
            for arm in self._arms
            for label, figure in (("items at risk", "risk_items"), ("rescues", "rescues"))
            if arm != self._keys.baseline
            and None not in (values := self._values(arm, f"act.curve.t{{}}.{figure}", acting.CURVE))
        ]
        if series:
            yield Chart("By threshold", "lines", "confidence needed to act", "items", series)

    def _contamination(self) -> Iterator[Block]:
        rows: list[list[str | Cell]] = [
            [
                one.replace("_vs_", " vs "),
                gap,
                contamination_reading(self._value(one, "contamination.gap_low")),
            ]
            for one in (*self._arms, *self._pairs)
            if (gap := self._cell(one, "contamination.gap", "points"))
        ]
        title = f"Accuracy on {self._keys.held_out_for} less that on {self._name}"
        yield Table(title, ["arm", "gap", "reading"], rows, f"At the given order. {PREMISE}")

    def _repeats_and_timing(self) -> Iterator[Block]:
        if self._keys.repeat:
            yield self._by_arm(
                "Repeats in a fresh worker",
                self._models,
                [
                    ("same choices", "repeat.same_choices", "share"),
                    ("bit-identical", "repeat.identical", "share"),
                    ("largest difference", "repeat.max_difference", "number"),
                ],
            )
        if self._reckoning.study.timing:
            columns: list[Column] = [
                ("median, s", "timing.median_seconds", "number"),
                ("p95, s", "timing.p95_seconds", "number"),
                ("clean rows", "timing.clean", "count"),
                ("contended rows", "timing.contended", "count"),
                ("peak bytes", "timing.peak_memory_bytes", "count"),
            ]
            table = self._by_arm(
                "One decision at a time", self._models, [*columns, ("joules", "timing.joules", "number")]
            )
            for arm, row in zip(self._models, table.rows, strict=True):
                row[-1] = "not measured" if self._value(arm, "timing.joules") is None else row[-1]
            yield table
