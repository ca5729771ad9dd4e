"""A scriptable server of OpenAI's chat completions, written from the types of the `openai` SDK.

with OpenAIStandIn(reply=lambda messages: "...") as server:
    arm = {"server": "openai", "url": server.url, "model": "stand-in"}
"""

from tests.standins.server import StandIn, Status


def error(code, message, kind=None, headers=None):
    body = {"error": {"message": message, "type": "invalid_request_error", "param": None, "code": kind}}
    return Status(code, body, headers)


class OpenAIStandIn(StandIn):
    """`reply(messages)` gives a text, or a text and a finish reason. `top(messages)` maps tokens to
    log-probabilities. A token is a word. With `strict`, it refuses what OpenAI's own address refuses."""

    model_route = "/v1/chat/completions"

    def __init__(self, reply=lambda messages: "OK", top=lambda messages: {"A": -0.5, "B": -1.5}, port=0):
        super().__init__(port)
        self.reply = reply
        self.top = top
        self.model = "stand-in-2026-01-01"
        self.fingerprint = "fp_1"
        self.window = 100_000
        self.cached_tokens = 0
        self.strict = False

    def routes(self):
        return {self.model_route: self.complete}

    def asked(self):
        """The messages of each call."""
        return [body["messages"] for body in self.sent()]

    def complete(self, call):
        body = call.body
        if self.strict:
            _refuse_as_openai_does(body)
        prompt_tokens = sum(len(message["content"].split()) for message in body["messages"])
        if prompt_tokens > self.window:
            message = f"This model's maximum context length is {self.window} tokens."
            raise error(400, message, "context_length_exceeded")
        logprobs = None
        if body.get("logprobs"):
            ranked = sorted(self.top(body["messages"]).items(), key=lambda pair: -pair[1])
            top = [
                {"token": token, "logprob": value, "bytes": list(token.encode())} for token, value in ranked
            ]
            logprobs = {"content": [top[0] | {"top_logprobs": top[: body["top_logprobs"]]}], "refusal": None}
            text, finish = top[0]["token"], "length"
        else:
            reply = self.reply(body["messages"])
            text, finish = (reply, "stop") if isinstance(reply, str) else reply
        message = {"role": "assistant", "content": text, "refusal": None}
        return {
            "id": "chatcmpl-1",
            "object": "chat.completion",
            "created": 1,
            "model": self.model,
            "system_fingerprint": self.fingerprint,
            "choices": [{"index": 0, "message": message, "finish_reason": finish, "logprobs": logprobs}],
            "usage": {
                "prompt_tokens": prompt_tokens,
                "completion_tokens": len(text.split()),
                "total_tokens": prompt_tokens + len(text.split()),
                "prompt_tokens_details": {"cached_tokens": min(self.cached_tokens, prompt_tokens)},
            },
        }


def _refuse_as_openai_does(body):
    if "chat_template_kwargs" in body:
        raise error(400, "Unknown parameter: 'chat_template_kwargs'.", "unknown_parameter")
    if "max_tokens" in body:
        message = "Unsupported parameter: 'max_tokens' is not supported with this model. "
        raise error(400, message + "Use 'max_completion_tokens' instead.", "unsupported_parameter")
    if "stop" in body:
        raise error(
            400, "Unsupported parameter: 'stop' is not supported with this model.", "unsupported_parameter"
        )
