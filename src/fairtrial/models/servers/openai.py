"""OpenAI's chat completions, and the many servers that copy them."""

import re
from contextlib import suppress
from typing import Annotated

from msgspec import UNSET, Meta, Struct, UnsetType

from fairtrial.errors import Stopped
from fairtrial.models.requests import Fault, Generate, Request, Usage
from fairtrial.models.servers.chat import (
    TOP,
    Answer,
    ChatDialect,
    Position,
    messages_of,
    require_logprobs,
)
from fairtrial.models.servers.dialect import Count, Ending, Identity, ending_of, usage
from fairtrial.models.servers.line import Json, Line, Malformed, Overflow, Rejected
from fairtrial.models.servers.ollama import Ollama, Version
from fairtrial.models.servers.specials import candidates, special_fault, well_known

MAX_FINGERPRINTS = 20

_ENDINGS: dict[str, Ending] = {
    "stop": "stop",
    "eos": "stop",
    "tool_calls": "stop",
    "function_call": "stop",
    "length": "length",
    "content_filter": "refusal",
}
_THINKING_OFF = ("reasoning_effort", "chat_template_kwargs")
_OPTIONAL = (*_THINKING_OFF, "seed", "stop", "max_tokens")
"""Fields that some servers refuse. `max_tokens` then goes under its newer name; others are left out."""
_UNSUPPORTED = re.compile(r"unsupported|not support|unrecognized|unknown|not permitted|not allowed", re.I)
_FILTERED = re.compile(r'"(content_filter|content_policy_violation|invalid_prompt)"')


class PromptDetails(Struct):
    cached_tokens: Count | None = None
    cache_write_tokens: Count | None = None


class TokenCounts(Struct):
    prompt_tokens: Count | None = None
    completion_tokens: Count | None = None
    prompt_tokens_details: PromptDetails | None = None

    def normalised(self) -> Usage:
        details = self.prompt_tokens_details or PromptDetails()
        return usage(
            self.prompt_tokens, self.completion_tokens, details.cached_tokens, details.cache_write_tokens
        )


class _Message(Struct):
    content: str | UnsetType | None = UNSET
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None


class _Logprobs(Struct):
    content: list[Position] | None = None


class _Choice(Struct):
    message: _Message
    finish_reason: str | None
    logprobs: _Logprobs | None = None


class _Completion(Struct):
    choices: Annotated[list[_Choice], Meta(min_length=1, max_length=1)]
    model: str | None = None
    system_fingerprint: str | None = None
    usage: TokenCounts | None = None


class _Listed(Struct):
    id: str
    owned_by: str | None = None


class _Models(Struct):
    data: Annotated[list[_Listed], Meta(min_length=1)]


class OpenAI(ChatDialect):
    abilities = frozenset({"letter", "generate"})
    learnt = frozenset({"model"})

    def __init__(self, line: Line, name: str | None, special_as_text: bool) -> None:
        super().__init__(line, name, special_as_text)
        self._refused: set[str] = set()
        self._recognised = False
        self._ollama: Ollama | None = None
        """Ollama's copy of this protocol silently cuts long prompts, so its own routes are asked too."""

    async def identify(self) -> Identity:
        if not self._recognised:
            await self._recognise()
        if self._ollama:
            native = await self._ollama.identify()
            return Identity({"digest": native.model["digest"]}, native.server)
        if self.ignores_name:
            return Identity(
                {"listed model": self.public((await self.line.fetch("/models", _Models)).data[0].id)}
            )
        return Identity({})

    def body(self, request: Request) -> Json:
        body: Json = {"messages": messages_of(request)}
        if isinstance(request, Generate):
            body |= {
                "max_tokens": request.max_tokens,
                "temperature": request.temperature,
                "seed": request.seed,
            }
            return body | ({"stop": request.stop[:4]} if request.stop else {})
        return body | {
            "max_tokens": 1,
            "temperature": 0,
            "logprobs": True,
            "top_logprobs": TOP,
            "reasoning_effort": "none",
            "chat_template_kwargs": {"enable_thinking": False, "thinking": False},
        }

    async def fault(self, request: Request, *, measuring: bool) -> Fault | None:
        if self._ollama and not measuring:
            return await self._ollama.fault(request, measuring=False)
        tags = [tag for tag in candidates(message.content for message in request.messages) if well_known(tag)]
        if tags and measuring and not self.special_as_text:
            way_out = "Remove it, or set `special_strings: text` if this server reads such strings as text"
            return special_fault(tags[0], self.line.sealed, way_out)
        if tags:
            self.unchecked["special strings stayed text"] = (
                "A prompt held one, and this protocol does not show how the server read it."
            )
        return await super().fault(request, measuring=measuring)

    async def send(self, body: Json) -> Answer:
        if self._ollama:
            body = await self._ollama.fitted(body)
        try:
            return await self._complete(body)
        except Rejected as rejection:
            if _FILTERED.search(rejection.body):
                return Answer("", "refusal", Usage())
            raise

    async def _recognise(self) -> None:
        """llama.cpp and Ollama each have a fault of their own to guard against."""
        listed = await self.line.glance("/models", _Models)
        self.ignores_name = bool(listed and [one.owned_by for one in listed.data] == ["llamacpp"])
        if await self.line.glance("../api/version", Version):
            with suppress(Stopped):  # Other servers copy a few of Ollama's routes.
                ollama = Ollama(self.line, self.name, self.special_as_text, routes="../api")
                await ollama.identify()
                self._ollama = ollama
        if self._ollama is None:
            self.unchecked["prompts were read whole"] = (
                "This protocol does not show the window. An overflow is caught only if the server reports it."
            )
        self._recognised = True

    async def _complete(self, body: Json) -> Answer:
        while True:
            sent = {"model": self.name} | {key: body[key] for key in body if key not in self._refused}
            if "max_tokens" in self._refused:
                sent["max_completion_tokens"] = body["max_tokens"]
            try:
                return await self.line.ask(
                    "/chat/completions", _Completion, sent, lambda reply: self._read(reply, body)
                )
            except Overflow:
                raise
            except Rejected as rejection:
                if not (named := _refused_field(sent, rejection.body)):
                    raise
                self._refused.add(named)
                if named == "seed":
                    self.unchecked["sampling was seeded"] = "The server refuses `seed`."

    def _read(self, completion: _Completion, body: Json) -> Answer:
        self.heard("model", completion.model)
        if completion.system_fingerprint and len(self.fingerprints) < MAX_FINGERPRINTS:
            self.fingerprints.add(self.public(completion.system_fingerprint))
        choice = completion.choices[0]
        message = choice.message
        ending = "refusal" if message.refusal else ending_of(choice.finish_reason, _ENDINGS)
        thought = message.reasoning or message.reasoning_content or ""
        if message.content is UNSET and ending == "stop" and not thought:
            raise Malformed("without its text")
        answer = Answer(
            message.content or message.refusal or "",
            ending,
            completion.usage.normalised() if completion.usage else Usage(),
            choice.logprobs.content if choice.logprobs else None,
            thought,
        )
        if body.get("logprobs"):
            require_logprobs(answer)
        return answer


def _refused_field(sent: Json, error: str) -> str | None:
    """One at a time, since an error about one field may quote the whole request."""
    fields = _OPTIONAL if _UNSUPPORTED.search(error) else _THINKING_OFF
    named = (key for key in fields if key in sent and re.search(rf"\b{key}\b", error))
    return next((key for key in named if key != "max_tokens" or "max_completion_tokens" in error), None)
