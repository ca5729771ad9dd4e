"""Anthropic's messages. They give no probabilities, and take no temperature or seed."""

from collections.abc import Mapping

from msgspec import Struct

from fairtrial.models.requests import Fault, Generate, Request, Usage
from fairtrial.models.servers.chat import Answer, ChatDialect, messages_of
from fairtrial.models.servers.dialect import Count, Ending, Identity, ending_of
from fairtrial.models.servers.line import Json, Malformed

VERSION = "2026-10-21"
_ENDINGS: dict[str, Ending] = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "stop",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refusal",
}
EMPTY_TURN = "(empty)"
"""Stands for an earlier reply that was blank, since the protocol refuses a blank message."""


class _Block(Struct):
    type: str
    text: str | None = None


class _Usage(Struct):
    input_tokens: Count
    output_tokens: Count
    cache_read_input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None


class _Message(Struct):
    model: str
    content: list[_Block]
    stop_reason: str | None
    usage: _Usage


class Anthropic(ChatDialect):
    abilities = frozenset({"generate"})
    learnt = frozenset({"model"})

    @staticmethod
    def headers(key: str | None) -> Mapping[str, str]:
        """Anthropic's SDK sends the key as a bearer token. Other servers may know only the older header."""
        keyed = {"authorization": f"Bearer {key}", "x-api-key": key} if key else {}
        return {"anthropic-version": VERSION} | keyed

    async def identify(self) -> Identity:
        self.unchecked["sampling was as registered"] = "Anthropic takes no temperature and no seed."
        return Identity({})

    def body(self, request: Request) -> Json:
        assert isinstance(request, Generate)
        turns = [turn for turn in messages_of(request) if turn["role"] != "system"]
        for turn in turns:
            if turn["role"] == "assistant" and not turn["content"].strip():
                turn["content"] = EMPTY_TURN
        if request.prefill:
            turns.append({"role": "assistant", "content": request.prefill})
        body: Json = {"messages": turns, "max_tokens": request.max_tokens}
        if system := [message.content for message in request.messages if message.role == "system"]:
            body["system"] = "\n\n".join(system)
        if stops := [stop for stop in request.stop if stop.strip()]:
            body["stop_sequences"] = stops
        return body

    async def fault(self, request: Request, *, measuring: bool) -> Fault | None:
        if isinstance(request, Generate) and request.prefill != request.prefill.rstrip():
            return Fault("tokens", "this protocol cannot start a reply with a text that ends in white space")
        return None

    async def send(self, body: Json) -> Answer:
        return await self.line.ask("/v1/messages", _Message, {"model": self.name} | body, self._read)

    def _read(self, reply: _Message) -> Answer:
        self.heard("model", reply.model)
        texts = [block.text for block in reply.content if block.type == "text"]
        if None in texts:
            raise Malformed("without its text")
        return Answer(
            "".join(filter(None, texts)), ending_of(reply.stop_reason, _ENDINGS), _usage(reply.usage)
        )


def _usage(counts: _Usage) -> Usage:
    """Its `input_tokens` already leaves out what was read from the cache or written to it."""
    return Usage(
        counts.input_tokens,
        counts.cache_read_input_tokens,
        counts.cache_creation_input_tokens,
        counts.output_tokens,
    )
