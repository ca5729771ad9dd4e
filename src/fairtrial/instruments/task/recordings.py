"""`recorded:` arms of a task study: whether each task passed elsewhere."""

from collections.abc import Sequence

from fairtrial.instruments.protocol import Pass, Survey, Tally, Unit
from fairtrial.instruments.recorded import Recordings
from fairtrial.instruments.task.rows import RecordedRow
from fairtrial.study.values import refuse_any


def survey_recorded(recordings: Recordings) -> Survey:
    survey = recordings.survey()
    refuse_any(
        [
            f"{result.where}: it does not say whether the task passed. Add a column `passed`, with 1 or 0."
            for arm, sets in survey.facts.get("recorded", {}).items()
            for name in sets
            if recordings.meets(arm, name)
            for result in recordings.joined(arm, name).values()
            if result.correct is None
        ]
    )
    return survey


def read_recorded(recordings: Recordings, pass_: Pass, unit: Unit) -> list[RecordedRow]:
    results = recordings.joined(pass_.arm, pass_.set)
    return [RecordedRow(item=item, passed=bool(results[item].correct)) for (item,) in unit]


def tally_recorded(recordings: Recordings, pass_: Pass, rows: Sequence[RecordedRow]) -> Tally:
    """Its value is a score for each task, in the set's order."""
    checked = [] if recordings.sealed else rows
    again = read_recorded(recordings, pass_, [row.key() for row in checked]) if checked else []
    faults = [
        f"{pass_.name}: the row of task {row.item} is not what the pinned file records."
        for row, recorded in zip(checked, again, strict=True)
        if row != recorded
    ]
    counted = {"recorded results": (len(checked), len(rows) - len(checked))}
    return Tally([float(row.passed) for row in rows], faults=faults, counted=counted)
