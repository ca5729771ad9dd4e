"""Claims at registration: checked against the figures that the study will give, and pinned with what feeds them."""

import difflib
from collections.abc import Collection, Mapping
from typing import Any

from fairtrial.digests import digest
from fairtrial.errors import BadInput
from fairtrial.evidence.lock import ClaimPin, PassPin
from fairtrial.instruments.protocol import Instrument
from fairtrial.instruments.registry import instrument_type
from fairtrial.study.claims import Expression
from fairtrial.study.spec import Study


def claim_faults(study: Study, figures: Collection[str], unread_sets: Collection[str]) -> list[str]:
    """Figures of a set that could not be read are given the benefit of the doubt."""
    faults = []
    for name, claim in study.claims.items():
        where = f"study.yaml: claims.{name}.when:"
        try:
            expression = Expression(claim.when, instrument_type(study.instrument).flags)
        except BadInput as error:
            faults.append(f"{where} {error}")
            continue
        for figure in expression.figures:
            set_name, subject, *_ = [*figure.split("."), ""]
            named_arms = set(subject.split("_vs_")) <= study.arms.keys() or figure.count(".") == 1
            if figure not in figures and not (set_name in unread_sets and named_arms):
                close = difflib.get_close_matches(figure, figures, n=1)
                offer = (
                    f"Did you mean `{close[0]}`?"
                    if close
                    else "`fairtrial check` lists them for a sound study."
                )
                faults.append(f"{where} there is no figure `{figure}`. {offer}")
    return faults


def pin_claims(instrument: Instrument[Any], passes: Mapping[str, PassPin]) -> dict[str, ClaimPin]:
    study: Study = instrument.study
    apart = {"arms", "sets", "claims", "control", "compare", *study.operational}
    settings = study.model_dump(mode="json", exclude=apart, exclude_defaults=True)
    pins = {}
    for name, claim in study.claims.items():
        figures = Expression(claim.when, instrument.flags).figures
        # An adjusted p depends on every other member of its family.
        family = instrument.family() if any(figure.endswith(".p_holm") for figure in figures) else []
        fed_by = {
            one.name: one
            for figure in [*figures, *(f"{member}.p" for member in family)]
            for one in instrument.feeds(figure)
        }
        set_names = {one.set for one in fed_by.values()} | {figure.split(".")[0] for figure in figures}
        sets = {
            set_name: [
                instrument.sets[set_name].content,
                study.sets[set_name].model_dump(mode="json", exclude={"file"}, exclude_defaults=True),
            ]
            for set_name in set_names
        }
        definitions = {pass_name: passes[pass_name].definition for pass_name in fed_by}
        basis = digest(
            "".join(claim.when.split()), claim.required, settings, sets, definitions, sorted(family)
        )
        pins[name] = ClaimPin(claim.when, basis, sorted(fed_by))
    return pins
