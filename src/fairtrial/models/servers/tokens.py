"""Servers that show their template and tokenizer, and take token ids."""

import asyncio
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

from msgspec import Struct

from fairtrial.errors import Stopped, Void
from fairtrial.models.requests import (
    Choose,
    Chosen,
    Fault,
    Force,
    Forced,
    Generate,
    Measured,
    Message,
    Reply,
    Request,
    Usage,
)
from fairtrial.models.servers.dialect import UNDERFLOW, Dialect, Ending, total
from fairtrial.models.servers.framing import Framer, Ids
from fairtrial.models.servers.line import Json, Line, Malformed, Overflow
from fairtrial.models.tokens import Framed

Logprobs = list[float | None]
PLAIN_SAMPLING = {
    "top_p": 1,
    "top_k": -1,
    "min_p": 0,
    "repetition_penalty": 1,
    "presence_penalty": 0,
    "frequency_penalty": 0,
}
"""Without these, vLLM and SGLang may sample as the checkpoint's generation_config.json says."""
_TOO_LONG = Fault("window", "the server says that the text does not fit its window")


@dataclass(frozen=True)
class Sampled:
    text: str
    ending: Ending
    usage: Usage


class Card(Struct):
    id: str
    root: str | None = None
    parent: str | None = None
    max_model_len: int | None = None


class _Cards(Struct):
    data: list[Card]


class TokenDialect(Dialect):
    abilities = frozenset({"letter", "label", "force", "generate"})
    needs_name = False

    def __init__(self, line: Line, name: str | None, special_as_text: bool) -> None:
        super().__init__(line, name, special_as_text)
        self.room = 0
        """The longest prompt that the server takes. `identify` sets it."""
        self._framer = Framer(self, line.sealed)
        self._turn = asyncio.Lock()

    @abstractmethod
    async def template(self, messages: Sequence[Message], *, thinking: bool) -> Ids: ...

    @abstractmethod
    async def encode(self, text: str) -> Ids: ...

    @abstractmethod
    async def decode(self, ids: Ids) -> str: ...

    @abstractmethod
    async def is_special(self, tag: str, token: int) -> bool: ...

    @abstractmethod
    async def following(self, ids: Ids, wanted: Ids, *, first: bool) -> tuple[Logprobs, Usage]:
        """The log-probability of each wanted token after `ids`. `first` marks a reading's first call."""

    @abstractmethod
    async def score(self, context: Ids, span: Ids) -> Logprobs:
        """The log-probability of each token of `span`, after `context` and the tokens before it."""

    @abstractmethod
    async def sample(self, ids: Ids, request: Generate, max_tokens: int) -> Sampled: ...

    async def measure(self, request: Request) -> tuple[Measured, Ids]:
        framed = await self._frame(request, self.special_as_text)
        return Measured(framed.digest, len(framed.context), framed.fault), framed.context

    async def choose(self, request: Choose) -> Chosen:
        framed = await self._frame(request, self.special_as_text)
        if framed.fault:
            raise self.unsendable(framed.fault)
        # One call for each distinct start of an option. The prefix cache makes all but the first cheap.
        forks: dict[tuple[int, ...], dict[int, float | None]] = {}
        for ids in framed.continuations:
            for depth, token in enumerate(ids):
                forks.setdefault(tuple(ids[:depth]), {})[token] = None
        usages = []
        for path, found in forks.items():
            logprobs, used = await self.following([*framed.context, *path], list(found), first=not path)
            found.update(zip(list(found), logprobs, strict=True))
            usages.append(used)
        sums = [
            _sum([forks[tuple(ids[:depth])][token] for depth, token in enumerate(ids)])
            for ids in framed.continuations
        ]
        bound = UNDERFLOW if None in sums else None
        return Chosen(framed.digest, sums, bound, tokens=len(framed.context), usage=total(usages))

    async def force(self, request: Force) -> Forced:
        framed = await self._frame(request, self.special_as_text)
        if framed.fault:
            return Forced(framed.digest, None, fault=framed.fault)
        [span] = framed.continuations
        try:
            logprob = _sum(await self.score(framed.context, span))
        except Overflow:
            return Forced(framed.digest, None, fault=_TOO_LONG)
        if logprob is None:
            fault = Fault("tokens", "a token is less likely than the server can report")
            return Forced(framed.digest, None, fault=fault)
        return Forced(framed.digest, logprob, len(span))

    async def generate(self, request: Generate) -> Reply:
        # A later round holds replies and a toolchain's output, which no token pass saw. They stay text.
        framed = await self._frame(request, special_as_text=True)
        if framed.fault and framed.fault.kind != "window":
            raise self.unsendable(framed.fault)
        if framed.fault:
            return Reply(framed.digest, "", "overflow")
        try:
            max_tokens = min(request.max_tokens, self.room + 1 - len(framed.context))
            sampled = await self.sample(framed.context, request, max_tokens)
        except Overflow:
            return Reply(framed.digest, "", "overflow")
        return Reply(framed.digest, self.line.clean(sampled.text), sampled.ending, sampled.usage)

    def require_whole(self, sent: Ids, read: int | None) -> None:
        if read is None:
            raise Malformed("without its count of prompt tokens")
        if read != len(sent):
            raise Void(
                f"{self.line.name} read {read} tokens of a prompt of {len(sent)}. Turn its truncation off."
            )

    async def card(self) -> tuple[Card, Card]:
        """The arm's entry in `/v1/models`, and its base's, which is the same unless it is an adapter."""
        cards = {card.id: card for card in (await self.line.fetch("/v1/models", _Cards)).data}
        name = self.name or (next(iter(cards)) if len(cards) == 1 else None)
        if name not in cards:
            served = ", ".join(f"`{self.public(one)}`" for one in list(cards)[:8]) or "no model"
            raise Stopped(
                f"{self.line.name} serves {served}. The arm's `model` must name one that it serves."
            )
        card = cards[name]
        return card, cards.get(card.parent or card.id, card)

    async def _frame(self, request: Request, special_as_text: bool) -> Framed:
        async with self._turn:
            if not self.room:
                await self.identify()
        try:
            framed = await self._framer.frame(request, special_as_text=special_as_text)
        except Overflow:
            return Framed(fault=_TOO_LONG)
        reads_letter = isinstance(request, Choose) and request.readout == "letter"
        length = len(framed.context) + (0 if reads_letter else max(map(len, framed.continuations), default=0))
        if length <= self.room:
            return framed
        detail = f"it comes to {length} tokens, but the server's window takes {self.room}"
        return replace(framed, fault=Fault("window", detail))


def chat_body(messages: Sequence[Message], thinking: bool) -> Json:
    switches = {} if thinking else {"chat_template_kwargs": {"enable_thinking": False, "thinking": False}}
    return {"messages": messages, **switches}


def _sum(logprobs: Logprobs) -> float | None:
    given = [value for value in logprobs if value is not None]
    return sum(given) if len(given) == len(logprobs) else None
