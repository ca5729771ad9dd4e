"""A transcript's messages as plain text, whichever agent wrote them."""

import json
from dataclasses import dataclass, field
from typing import Any

from fairtrial.errors import BadInput
from fairtrial.instruments.duel.rollouts import fenced
from fairtrial.models.requests import Message
from fairtrial.study.values import as_text

MAX_MESSAGES = 10_000
_ROLES = {"system": "system", "developer": "system", "user": "user", "tool": "user", "assistant": "assistant"}


@dataclass
class Transcript:
    messages: list[Message] = field(default_factory=list)
    replies: list[int] = field(default_factory=list)
    """The places of the agent's own replies. A demonstration's are not among them."""
    tool_calls: int = 0
    """How many calls were rewritten as fenced actions."""


def read_transcript(entries: object, where: str, language: str) -> Transcript:
    """No fault quotes the file, which may be sealed."""
    if isinstance(entries, str):  # A table's cell.
        try:
            entries = json.loads(entries)
            json.dumps(entries, ensure_ascii=False).encode()
        except (ValueError, RecursionError):
            entries = None
    if not isinstance(entries, list) or not entries:
        raise BadInput(
            f"{where}: `messages` is missing, empty or no list. Give a list of {{role, content}},"
            " or point `fields.messages` at one."
        )
    if len(entries) > MAX_MESSAGES:
        raise BadInput(f"{where}: it is past the limit of {MAX_MESSAGES:,} messages. Split the transcript.")
    transcript = Transcript()
    for number, entry in enumerate(entries, 1):
        _add(transcript, entry if isinstance(entry, dict) else {}, f"{where}: message {number}", language)
    return transcript


def _add(transcript: Transcript, entry: dict[str, Any], where: str, language: str) -> None:
    written, content, calls = _parts(entry)
    if written == "exit":  # mini-swe-agent's closing note, which no model saw.
        return
    if written not in _ROLES:
        raise BadInput(f"{where} has no `role` of system, user, assistant or tool. Give it one.")
    role = _ROLES[written]
    text = "" if content is None and calls else _text(content, where)
    if calls and role == "assistant":
        actions = [fenced(_command(call, where), language) for call in calls]
        text = "\n\n".join(filter(None, [text.rstrip(), *actions]))
        transcript.tool_calls += len(calls)
    if role == "assistant" and transcript.messages and not entry.get("is_demo"):
        transcript.replies.append(len(transcript.messages))
    transcript.messages.append(Message(role, text))


def _parts(entry: dict[str, Any]) -> tuple[str, object, list[Any]]:
    """The role, the content and the tool calls. mini-swe-agent also stores OpenAI's raw Responses."""
    if entry.get("type") == "function_call_output":
        return "tool", entry.get("output"), []
    if entry.get("object") == "response":
        output = [one for one in _list(entry.get("output")) if isinstance(one, dict)]
        said = [part for one in output if one.get("type") == "message" for part in _list(one.get("content"))]
        return "assistant", said, [one for one in output if one.get("type") == "function_call"]
    return str(entry.get("role")).strip().lower(), entry.get("content"), _list(entry.get("tool_calls"))


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _text(content: object, where: str) -> str:
    parts = content if isinstance(content, list) else [content]
    texts = [as_text(part.get("text") if isinstance(part, dict) else part) for part in parts]
    if None in texts:
        raise BadInput(f"{where} has no `content`, or a part that is not text. Give it as text.")
    return "\n".join(filter(None, texts))


def _command(call: object, where: str) -> str:
    """A shell tool's command as it is, and any other call as its name and arguments."""
    function = call.get("function", call) if isinstance(call, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise BadInput(f"{where} has a tool call with no `name`. Correct it, or write the action as text.")
    arguments = function.get("arguments") or {}
    written = (
        arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False, default=str)
    )
    try:
        values = json.loads(written)
        if isinstance(values, dict) and list(values) == ["command"]:
            return str(values["command"]).encode().decode()
    except (ValueError, RecursionError):  # A model wrote these arguments, and may have broken them.
        pass
    return function["name"] if written == "{}" else f"{function['name']} {written}"
