"""Scoring alone: the same token sequences through each side in turn."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median

import torch

from bench.rates import best_rate, operations_per_token
from bench.rival import Pace, Rival, rival, tokens_fed
from bench.setting import Setting, print_progress, print_table, timed
from bench.workloads import Workload, framer_of, reads_of, requests_by_unit, write_study
from fairtrial.models.local.engine.engine import Engine
from fairtrial.models.local.engine.variant import KEPT_PREFIXES
from fairtrial.models.local.engine.work import Read
from fairtrial.models.tokens import common_prefix

AGREEMENT = {"float32": 2e-4, "bfloat16": 1.0}
"""The largest difference between the two sides' log-probabilities, per token, that counts as agreeing."""
OPERATORS = {
    "projections": ("mm", "linear", "linear_dynamic_fp16", "_linear_pointwise", "addmm"),
    "attention": ("attention_for_cpu", "_attention_forward"),
}
Units = list[list[Read]]
Scores = list[list[float]]


@dataclass(frozen=True)
class Result:
    ours: list[float]
    theirs: list[float]
    batch: int
    tokens: int
    sample: list[int]
    our_scores: Scores
    their_scores: Scores
    """Of the sample."""
    profile: dict[str, float]


def compare(setting: Setting, workloads: list[Workload], scale: int) -> tuple[bool, dict[str, Pace]]:
    """Prints the tables. Gives whether all answers agree, and lm-eval's paces at the first dtype."""
    framer, units = framer_of(setting.model), {}
    for workload in workloads:
        study = write_study(workload, scale, {"model": str(setting.model)}, setting.scratch / workload.name)
        units[workload.name] = [reads_of(framer, unit) for unit in requests_by_unit(workload, scale, study)]
    results: dict[str, dict[str, Result]] = {}
    agreed = True
    for dtype in setting.dtypes:
        engine = setting.engine(dtype)
        with rival(setting, dtype) as other:
            results[dtype] = {name: _race(setting, dtype, engine, other, name, units[name]) for name in units}
        rate = best_rate(setting.device, dtype)
        agreed &= _print(setting, dtype, rate, {each: results[dtype][each.name] for each in workloads}, units)
        del engine
    if results.keys() >= AGREEMENT.keys():
        _print_rounding(results, units)
    first = results[setting.dtypes[0]]
    return agreed, {
        name: Pace(one.batch, median(one.theirs) / len(one.our_scores)) for name, one in first.items()
    }


def _race(setting: Setting, dtype: str, engine: Engine, other: Rival, name: str, units: Units) -> Result:
    reads = [read for unit in units for read in unit]
    pace = other.best_pace(reads, setting.limits[dtype])
    sample = pace.sample(len(reads), setting.limits[dtype])
    sampled = [reads[index] for index in sample]
    profile = _profile(engine, units[0], setting.device)
    ours, theirs = [], []
    for _ in range(setting.runs):
        _forget_prefixes(engine)
        before = engine.totals()["tokens_computed"]
        seconds, our_scores = timed(lambda: _score(engine, units))
        ours.append(seconds)
        seconds, their_scores = other.score(sampled, pace.batch)
        theirs.append(seconds * tokens_fed(reads) / tokens_fed(sampled))
        print_progress(f"{name}, {dtype}", ours[-1], theirs[-1])
    tokens = engine.totals()["tokens_computed"] - before
    return Result(ours, theirs, pace.batch, tokens, sample, our_scores, their_scores, profile)


def _score(engine: Engine, units: Units) -> Scores:
    shared = len(common_prefix([list(read.context) for unit in units for read in unit]))
    return [scores for unit in units for scores in engine.score(unit, shared)]


def _forget_prefixes(engine: Engine) -> None:
    """Or a later run would get the system prompt for nothing."""
    for token in range(KEPT_PREFIXES):
        engine.score([Read([token], [[0]])], 1)


def _profile(engine: Engine, unit: list[Read], device: str) -> dict[str, float]:
    """Shares of the operators' time, on the first unit. It also serves as the warm-up."""
    with torch.profiler.profile() as profiler:
        engine.score(unit, 0)
    times: Counter[str] = Counter()
    for event in profiler.key_averages():
        if "::" in event.key and event.device_type == torch.autograd.DeviceType.CPU:
            kind = next((kind for kind, names in OPERATORS.items() if event.key.endswith(names)), "the rest")
            times[kind] += event.self_device_time_total if device == "cuda" else event.self_cpu_time_total
    return {kind: times[kind] / times.total() for kind in (*OPERATORS, "the rest")}


def _gaps(reads: Sequence[Read], first: Scores, second: Scores) -> list[float]:
    return [
        abs(one - other) / len(ids)
        for read, ones, others in zip(reads, first, second, strict=True)
        for ids, one, other in zip(read.continuations, ones, others, strict=True)
    ]


def _print(
    setting: Setting, dtype: str, rate: float, results: dict[Workload, Result], units: dict[str, Units]
) -> bool:
    speeds, profiles, agreed = [], [], True
    for workload, result in results.items():
        reads = [read for unit in units[workload.name] for read in unit]
        ours, theirs = median(result.ours), median(result.theirs)
        sampled = ([each[index] for index in result.sample] for each in (reads, result.our_scores))
        gap = max(_gaps(*sampled, result.their_scores))
        agreed &= gap <= AGREEMENT[dtype]
        part = (
            f", from {len(result.sample)} of {len(reads)} prompts" if len(result.sample) < len(reads) else ""
        )
        ratios = [one / other for one, other in zip(result.theirs, result.ours, strict=True)]
        speeds.append(
            {
                "workload": workload.title,
                "fairtrial": f"{ours:.3g} s",
                "lm-eval": f"{theirs:,.1f} s (batch {result.batch}{part})",
                "ratio": f"{theirs / ours:.1f}x ({min(ratios):.1f} to {max(ratios):.1f})",
                "target": f"{workload.targets[dtype]:g}x",
                "largest difference": f"{gap:.1e}" + ("" if gap <= AGREEMENT[dtype] else " DISAGREE"),
            }
        )
        least = result.tokens * operations_per_token(setting.model) / rate
        profiles.append(
            {
                "workload": workload.name,
                "tokens, lm-eval": f"{tokens_fed(reads):,}",
                "distinct tokens": f"{result.tokens:,}",
                "a second": f"{result.tokens / ours:,.0f}",
                "share of the best rate": f"{least / ours:.0%}",
                "ratio at that rate": f"{theirs / least:.1f}x",
                **{kind: f"{share:.0%}" for kind, share in result.profile.items()},
            }
        )
    print_table(f"Scoring alone, {dtype}, medians of {setting.runs} runs", speeds)
    print_table(f"Where the time goes, {dtype}; the best rate is {rate / 1e9:,.0f} GFLOP/s", profiles)
    return agreed


def _print_rounding(results: dict[str, dict[str, Result]], units: dict[str, Units]) -> None:
    rows = []
    for name, half in results["bfloat16"].items():
        reads, exact = [read for unit in units[name] for read in unit], results["float32"][name].our_scores
        ours = _gaps(reads, exact, half.our_scores)
        theirs = _gaps(
            *([each[index] for index in half.sample] for each in (reads, exact)), half.their_scores
        )
        cells = (f"{fmean(gaps):.3f} (at most {max(gaps):.3f})" for gaps in (ours, theirs))
        rows.append(dict(zip(("workload", "fairtrial", "lm-eval"), (name, *cells), strict=True)))
    print_table("How far bfloat16 moves a token's log-probability from float32, on average", rows)
