"""Stands between a model and an instrument, so that no impossible value can become a row."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from fairtrial.errors import Void
from fairtrial.models.protocol import Model, Receipt
from fairtrial.models.requests import Choose, Chosen, Force, Forced, Generate, Measures, Reply, Request

ResultT = TypeVar("ResultT")


class Screened(Model):
    def __init__(self, model: Model) -> None:
        self._model = model

    def measure(self, requests: Sequence[Request]) -> Measures:
        return self._model.measure(requests)

    def start(self, shared_tokens: int, earlier: Receipt | None) -> Receipt:
        receipt = self._model.start(shared_tokens, earlier)
        self.concurrency = self._model.concurrency
        return receipt

    def remember_with(self, journal: Callable[[Receipt], None]) -> None:
        self._model.remember = journal

    def choose(self, requests: Sequence[Choose]) -> list[Chosen]:
        results = _one_each(requests, self._model.choose(requests))
        for request, result in zip(requests, results, strict=True):
            _require_possible(_one_each(request.names, result.logprobs))
        return results

    def force(self, requests: Sequence[Force]) -> list[Forced]:
        results = _one_each(requests, self._model.force(requests))
        _require_possible(result.logprob for result in results)
        return results

    def generate(self, requests: Sequence[Generate]) -> list[Reply]:
        return _one_each(requests, self._model.generate(requests))

    def processes(self) -> list[int]:
        return self._model.processes()

    def finish(self) -> Receipt:
        return self._model.finish()


def _one_each(asked: Sequence[object], results: list[ResultT]) -> list[ResultT]:
    if len(asked) != len(results):
        raise Void(f"The model gave {len(results)} results where {len(asked)} were asked for.")
    return results


def _require_possible(logprobs: Iterable[float | None]) -> None:
    for logprob in logprobs:
        if logprob is not None and not -math.inf < logprob <= 0:
            raise Void(
                f"The model gave the log-probability {logprob}; each must be finite and at most 0. "
                "Check its weights and dtype."
            )
