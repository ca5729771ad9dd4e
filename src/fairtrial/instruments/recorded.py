"""`recorded:` arms: per-item results from a file, joined to a set by id or by text."""

import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from fairtrial.errors import BadInput, Faults
from fairtrial.instruments.protocol import ItemSet, Json, Survey
from fairtrial.study.arms import Count, RecordedArm
from fairtrial.study.inputs import Inputs
from fairtrial.study.load import nearest
from fairtrial.study.records import read_records
from fairtrial.study.roles import fold, pick
from fairtrial.study.spec import Study
from fairtrial.study.values import Record, as_number, as_text, is_blank, listed, refuse_any

_COLUMNS = {
    "id": ("id",),
    "input": ("input", "text", "prompt"),
    "choice": ("choice", "prediction", "pred_label"),
    "confidence": ("confidence",),
    "correct": ("correct", "passed", "score"),
}
_TRUTHS = {"true": True, "yes": True, "false": False, "no": False}

Texts = Callable[[str], Mapping[str, str]]
"""A set's name to each item's text, by id."""


@dataclass(frozen=True)
class Result:
    choice: str | None
    confidence: float | None
    correct: bool | None
    where: str = field(compare=False)


class Recordings:
    """Its facts go under the key `recorded`.

    Where the study has a sealed set, each file is read under that seal, since it may quote the sealed items.
    It is then not in the evidence, and `joined` works only while the study is checked or run.
    """

    def __init__(
        self, study: Study, sets: Mapping[str, ItemSet], inputs: Inputs, facts: Json, texts: Texts
    ) -> None:
        self._study = study
        self._sets = sets
        self._inputs = inputs
        self._texts = texts
        self._covered: dict[str, list[str]] = facts.get("recorded", {})
        self._arms = {name: arm for name, arm in study.arms.items() if isinstance(arm, RecordedArm)}
        self._joined: dict[tuple[str, str], dict[str, Result]] = {}
        self.sealed = any(keys.sealed for keys in study.sets.values())

    def meets(self, arm: str, set_name: str) -> bool:
        """Whether an arm of any kind has per-item results on a set."""
        return self.count(arm, set_name) is None and set_name in self._covered.get(arm, [set_name])

    def count(self, arm: str, set_name: str) -> Count | None:
        recorded = self._arms[arm].recorded if arm in self._arms else None
        return (
            recorded
            if isinstance(recorded, Count) and set_name in self._covered.get(arm, [set_name])
            else None
        )

    def family(self) -> list[str]:
        return [
            f"{name}.{arm}_vs_{other}"
            for name in self._study.sets
            for arm, other in self._study.pairs
            if self.meets(arm, name) and self.meets(other, name)
        ]

    def survey(self) -> Survey:
        covered, remarks, faults = {}, [], Faults()
        for name, arm in self._arms.items():
            with faults.gather():
                covered[name] = self._sets_of(name, arm)
                if len(covered[name]) < len(self._study.sets):
                    remarks.append(f"The recorded arm {name} is for {', '.join(covered[name])} only.")
        faults.raise_any()
        return Survey({"recorded": covered} if covered else {}, remarks)

    def _sets_of(self, name: str, arm: RecordedArm) -> list[str]:
        where, sets = f"study.yaml: arms.{name}", list(self._study.sets)
        if unknown := [one for one in arm.sets if one not in sets]:
            raise BadInput(f"{where}.sets: there is no set `{unknown[0]}`. {nearest(unknown[0], sets)}")
        if isinstance(arm.recorded, Count):
            if not arm.sets and len(sets) > 1:
                raise BadInput(f"{where}: say which set this count is for, as in `sets: [{sets[0]}]`.")
            return arm.sets or sets
        covered = arm.sets or [one for one in sets if self.joined(name, one)] or sets[:1]
        if (
            not arm.sets
            and sum(len(self.joined(name, one)) for one in covered) > len(self._records(name))
            and len(covered) > 1
        ):
            raise BadInput(
                f"{where}: the same records fit {' and '.join(covered)}. Say which they are for, with `sets`."
            )
        for set_name in covered:
            joined = self.joined(name, set_name)
            if missing := [item for item in self._texts(set_name) if item not in joined]:
                raise BadInput(
                    f"{arm.recorded}: it has no result for {len(missing)} of the items of {set_name}: "
                    f"{listed(missing)}. Add them, or check that {where}.fields names the column of ids or texts."
                )
        return covered

    def joined(self, arm: str, set_name: str) -> dict[str, Result]:
        if (arm, set_name) not in self._joined:
            self._joined[arm, set_name] = self._join(self._records(arm), set_name)
        return self._joined[arm, set_name]

    def _join(self, records: list[Record], set_name: str) -> dict[str, Result]:
        seal, texts = self._sets[set_name].seal, self._texts(set_name)
        ids = [_plain(record.values["id"]) for record in records]
        ids = [seal.name(one) for one in ids] if seal else ids
        by_id = any(one in texts for one in ids)
        results: dict[str, Result] = {}
        faults = []
        for record, id_ in zip(records, ids, strict=True):
            text, result = _plain(record.values["input"]), _result(record)
            first = results.setdefault(id_ if by_id else text, result)
            if (id_ if by_id else text) and first != result:
                faults.append(
                    f"{record.where}: it gives another result for the item of {first.where}. Keep one."
                )
            if by_id and text and id_ in texts and text != _plain(texts[id_]):
                faults.append(
                    f"{record.where}: its text differs from that of the item of {set_name} with its "
                    "id. If it is for another set, say so with `sets`."
                )
        refuse_any(faults)
        keys = {item: item if by_id else _plain(text) for item, text in texts.items()}
        return {item: results[key] for item, key in keys.items() if key in results}

    def _records(self, name: str) -> list[Record]:
        arm, where = self._arms[name], f"study.yaml: arms.{name}.fields"
        assert isinstance(arm.recorded, str)
        if unknown := arm.fields.keys() - _COLUMNS.keys():
            raise BadInput(f"{where}: there is no role `{min(unknown)}`. {nearest(min(unknown), _COLUMNS)}")
        seal = next((one.seal for one in self._sets.values() if one.seal), None)
        if self.sealed and seal is None:
            raise BadInput(f"{arm.recorded}: it cannot be read until the study's sealed set can.")
        records = read_records(self._inputs.read(arm.recorded, seal), arm.recorded, sealed=self.sealed)
        present = {fold(column) for record in records for column in record.values}
        usual = {
            role: next((one for one in columns if one in present), None) for role, columns in _COLUMNS.items()
        }
        roles = usual | arm.fields
        for pair in (("id", "input"), ("choice", "correct")):
            if not any(roles[role] for role in pair):
                raise BadInput(
                    f"{arm.recorded}: it needs a column for `{pair[0]}` or `{pair[1]}`. Name one in {where}."
                )
        return pick(records, roles, required=(), where=where, sealed=self.sealed)


def _plain(value: object) -> str:
    return " ".join(unicodedata.normalize("NFC", as_text(value) or "").split())


def _result(record: Record) -> Result:
    choice, sure, right = (record.values[role] for role in ("choice", "confidence", "correct"))
    confidence = as_number(sure)
    if not is_blank(sure) and not (confidence is not None and 0 <= confidence <= 1):
        raise BadInput(
            f"{record.where}: `confidence` must be a number from 0 to 1, written with a decimal point."
        )
    correct = {1.0: True, 0.0: False, None: _TRUTHS.get(_plain(right).lower())}.get(as_number(right))
    if correct is None and (is_blank(choice) or not is_blank(right)):
        raise BadInput(f"{record.where}: it needs a `choice`, or `correct` as 1 or 0, true or false.")
    return Result(None if is_blank(choice) else as_text(choice), confidence, correct, record.where)
