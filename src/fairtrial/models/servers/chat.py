"""Servers that take messages, apply the chat template themselves and show no token ids."""

import math
from abc import abstractmethod
from collections.abc import Sequence

import msgspec
from msgspec import Struct

from fairtrial.digests import digest
from fairtrial.models.requests import Choose, Chosen, Fault, Generate, Measured, Reply, Request, Usage
from fairtrial.models.servers.dialect import Dialect, Ending
from fairtrial.models.servers.line import Json, Malformed, Overflow

TOP = 20
"""The most alternatives that these protocols give for a token."""


class Alternative(Struct):
    token: str
    logprob: float | None


class Position(Struct):
    top_logprobs: list[Alternative] | None = None


class Answer(Struct):
    text: str
    ending: Ending
    usage: Usage
    positions: list[Position] | None = None
    thought: str = ""


class ChatDialect(Dialect):
    @abstractmethod
    def body(self, request: Request) -> Json:
        """The request as it is sent, but for the model's name."""

    @abstractmethod
    async def send(self, body: Json) -> Answer: ...

    async def fault(self, request: Request, *, measuring: bool) -> Fault | None:
        if isinstance(request, Generate) and request.prefill:
            return Fault("tokens", "this protocol cannot make a reply start with a given text")
        return None

    async def measure(self, request: Request) -> tuple[Measured, list[int]]:
        return Measured(digest(self.body(request)), fault=await self.fault(request, measuring=True)), []

    async def choose(self, request: Choose) -> Chosen:
        body = await self._sendable(request)
        answer = await self.send(body)
        top = (answer.positions[0].top_logprobs or []) if answer.positions else []
        logprobs, bound = self._letters(top, request.names)
        counts = (answer.usage.input, answer.usage.cached_input, answer.usage.cache_write)
        tokens = None if answer.usage.input is None else sum(filter(None, counts))
        return Chosen(digest(body), logprobs, bound, tokens=tokens, usage=answer.usage)

    async def generate(self, request: Generate) -> Reply:
        body = await self._sendable(request)
        try:
            answer = await self.send(body)
        except Overflow:
            return Reply(digest(body), "", "overflow")
        text, ending = answer.text, answer.ending
        for stop in request.stop:
            if stop in text:
                text, ending = text.partition(stop)[0], "stop"
        # The server took the thought out of what the model wrote. Other kinds of arm give it whole.
        if answer.thought:
            text = f"<think>{answer.thought}" + (f"</think>{text}" if text or ending != "length" else "")
        return Reply(digest(body), self.line.clean(text), ending, answer.usage)

    async def _sendable(self, request: Request) -> Json:
        if fault := await self.fault(request, measuring=False):
            raise self.unsendable(fault)
        return self.body(request)

    def _letters(
        self, top: list[Alternative], names: Sequence[str]
    ) -> tuple[list[float | None], float | None]:
        given: dict[str, float] = {}
        for alternative in top:
            if (value := self.logprob(alternative.logprob)) is not None:
                given[alternative.token] = max(value, given.get(alternative.token, -math.inf))
        # The template is out of sight, so the model's preference decides between `A` and ` A`.
        forms = [[given.get(space + name) for name in names] for space in ("", " ")]
        logprobs = max(forms, key=lambda form: sum(math.exp(value) for value in form if value is not None))
        return logprobs, min(given.values(), default=0.0) if None in logprobs else None


def messages_of(request: Request) -> list[Json]:
    return list(msgspec.to_builtins(request.messages))


def require_logprobs(answer: Answer) -> None:
    """Only a model that refused, or ended its turn at once, has no first token to give them for."""
    silent = answer.ending == "refusal" or (
        answer.ending == "stop" and not answer.text and not answer.thought
    )
    if not silent and not (answer.positions and answer.positions[0].top_logprobs):
        raise Malformed(
            "without the log-probabilities that were asked for, which a reasoning model may not give"
        )
