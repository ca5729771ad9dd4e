"""HTTP calls that end in a well-formed reply or a clear error, in bounded time and memory."""

import asyncio
import json
import os
import random
import re
import ssl
import time
from collections.abc import Callable, Mapping
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

import httpx
import msgspec

from fairtrial.errors import FairtrialError, Refused, Stopped
from fairtrial.models.servers.address import Address
from fairtrial.models.servers.loop import Loop
from fairtrial.study.arms import ServerArm

S = TypeVar("S")
T = TypeVar("T")
Json = dict[str, Any]

MAX_REPLY_BYTES = 64 << 20
FIRST_WAIT, LONGEST_WAIT = 0.5, 60.0
CONNECT_SECONDS = 10.0
SHORTEST_SECRET = 12
"""A shorter key is a placeholder such as `EMPTY`, and hiding it would alter honest replies."""

_OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size|maximum (context|model|prompt) length|prompt is too long"
    r"|exceeds? (the )?(model's |available )?context (length|window|size|limit)"
    r"|exceeds the maximum allowed length",
    re.IGNORECASE,
)
_ADVICE = {
    401: "Check `key_env`, and the key in that variable",
    403: "Check `key_env`, and what that key may use",
    404: "Check the arm's `server`, `url` and `model`",
}


class Passing(Exception):
    """A try failed, and the next may not. `quote` is the server's own text, which may be sealed."""

    def __init__(self, cause: str, quote: str = "", wait: float | None = None) -> None:
        self.cause = cause
        self.quote = quote
        self.wait = wait


class Malformed(Passing):
    def __init__(self, lack: str) -> None:
        super().__init__(f"sent a reply {lack}")


class Unreachable(Stopped):
    """No connection could be made."""


class Rejected(Refused):
    """The server will not take this request. `body` is for matching, never for showing."""

    def __init__(self, message: str, body: str) -> None:
        super().__init__(message)
        self.body = body


class Overflow(Rejected):
    """The prompt does not fit the server's window."""


class Connections:
    """An arm's connections, and its limit on requests in flight, which all its passes share."""

    def __init__(self, arm: ServerArm, loop: Loop) -> None:
        self.arm = arm
        self.address = Address.of(arm)
        self.slots = asyncio.Semaphore(arm.concurrency)
        self.reached = False
        self._loop = loop
        self._client: httpx.AsyncClient | None = None

    @property
    def client(self) -> httpx.AsyncClient:
        if self._client is None:
            self._client = httpx.AsyncClient(
                timeout=httpx.Timeout(None, connect=CONNECT_SECONDS),
                limits=httpx.Limits(max_connections=None, max_keepalive_connections=self.arm.concurrency),
                follow_redirects=False,
                # A proxy that the environment names must not see what is meant for this machine.
                trust_env=not self.address.on_loopback or self.address.url.startswith("https:"),
                headers={"content-type": "application/json", "accept-encoding": "identity"},
            )
            self._loop.resources.push_async_callback(self._client.aclose)
        return self._client


class Line:
    """One pass's calls to a server."""

    def __init__(
        self, connections: Connections, headers: Callable[[str | None], Mapping[str, str]], sealed: bool
    ) -> None:
        self.arm = connections.arm
        self.url = connections.address.url
        self.name = f"The {self.arm.server} server at {self.url}"
        self.sealed = sealed
        self.retried = 0
        self._connections = connections
        self._headers = headers
        self._key: str | None = None

    async def fetch(self, route: str, shape: type[S], body: Json | None = None) -> S:
        return await self.ask(route, shape, body, lambda reply: reply)

    async def ask(self, route: str, shape: type[S], body: Json | None, read: Callable[[S], T]) -> T:
        """GET without a body, else POST. `read` raises Malformed for a reply that lacks what was asked for.

        A route that starts with `../` lies beside the arm's address and not below it.
        """
        self._key = self._connections.address.key()
        # A slot is held through the waits too, so a server that asks for patience gets less traffic.
        async with self._connections.slots:
            tries = 0
            while True:
                tries += 1
                try:
                    return read(_parse(await self._try(route, body), shape))
                except Passing as failure:
                    if tries > self.arm.retries:
                        raise Stopped(
                            f"{self.name} {failure.cause}{self._quoted(failure.quote)}, on try {tries} of "
                            f"{tries}. Nothing of it was counted, and `run` resumes."
                        ) from None
                    backoff = FIRST_WAIT * 2 ** (tries - 1) * random.uniform(0.75, 1)
                    wait = backoff if failure.wait is None else failure.wait
                self.retried += 1
                await asyncio.sleep(min(wait, LONGEST_WAIT))

    async def glance(self, route: str, shape: type[S]) -> S | None:
        """One try of a route that the server need not have."""
        self._key = self._connections.address.key()
        try:
            return _parse(await self._try(route, None), shape)
        except Unreachable:
            raise
        except (Passing, FairtrialError):
            return None

    def clean(self, text: str) -> str:
        """A server's text as it may be stored: valid Unicode, without the key."""
        if self._key and len(self._key) >= SHORTEST_SECRET:
            text = text.replace(self._key, "[key]")
        return text.encode(errors="replace").decode()

    async def _try(self, route: str, body: Json | None) -> bytes:
        url = self.url.rpartition("/")[0] + route[2:] if route.startswith("../") else self.url + route
        exchange = self._connections.client.stream(
            "GET" if body is None else "POST",
            url,
            content=None if body is None else msgspec.json.encode(body),
            headers=self._headers(self._key),
        )
        try:
            async with asyncio.timeout(self.arm.timeout), exchange as response:
                self._connections.reached = True
                data = await _bounded(response)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            cause = f"cannot be reached ({_reason(error)})"
            if self._connections.reached:
                raise Passing(cause) from None
            raise Unreachable(f"{self.name} {cause}. Start it or mend `url`, then try again.") from None
        except TimeoutError:
            raise Passing(
                f"gave no whole reply within the arm's `timeout` of {self.arm.timeout:g} s"
            ) from None
        except (httpx.TransportError, ssl.SSLError):
            raise Passing("dropped the connection") from None
        if response.status_code != 200:
            raise self._failure(response, data.decode(errors="replace"))
        return data

    def _failure(self, response: httpx.Response, body: str) -> Exception:
        status = response.status_code
        cause = f"answered {status}"
        # What a server says about a bad key often holds a part of it.
        quote = "" if status in (401, 403) else _message_in(body)
        if status in (408, 409, 429) or status >= 500:
            return Passing(cause, quote, _retry_after(response.headers))
        if 300 <= status < 400:
            return Stopped(f"{self.name} {cause}, a redirect, which is never followed. Give the final `url`.")
        said = f"{self.name} {cause}{self._quoted(quote)}."
        if status not in (400, 413, 422):
            return Stopped(f"{said} {_ADVICE.get(status, 'Mend the cause')}, then try again.")
        if _OVERFLOW.search(body):
            return Overflow(f"{said} The prompt does not fit its window.", body)
        return Rejected(f"{said} Mend the server or amend the study, then try again.", body)

    def _quoted(self, text: str) -> str:
        if self.sealed or not text.strip():
            return ""
        if self._key:
            for form in (self._key, json.dumps(self._key)[1:-1].replace("/", "\\/")):
                text = text.replace(form, "[key]")
        line = "".join(filter(str.isprintable, " ".join(text[:4000].split())))
        return f' ("{line[:300]}")'


async def _bounded(response: httpx.Response) -> bytes:
    data = bytearray()
    async for chunk in response.aiter_raw():
        data += chunk
        if len(data) > MAX_REPLY_BYTES:
            raise Malformed(f"of over {MAX_REPLY_BYTES >> 20} MB")
    return bytes(data)


def _parse(data: bytes, shape: type[S]) -> S:
    # The standard parser takes NaN, so that it is named as the model's fault and not retried as the line's.
    try:
        document = json.loads(data)
    except (ValueError, RecursionError):
        raise Malformed("that is not JSON") from None
    try:
        return msgspec.convert(document, shape)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise Passing(
            "sent a reply that its protocol does not allow", _message_of(document) or str(error)
        ) from None


def _message_in(body: str) -> str:
    try:
        return _message_of(json.loads(body)) or body
    except (ValueError, RecursionError):
        return body


def _message_of(document: object) -> str:
    error = document.get("error") if isinstance(document, dict) else None
    message = error.get("message") if isinstance(error, dict) else error
    return message if isinstance(message, str) else ""


def _retry_after(headers: httpx.Headers) -> float | None:
    value = headers.get("retry-after", "").strip()
    if re.fullmatch(r"\d+(\.\d+)?", value, re.ASCII):
        return float(value)
    try:
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    except (ValueError, OverflowError):
        return None


def _reason(error: BaseException) -> str:
    """The system's words for why a connection failed. httpx's own may name a proxy and its password."""
    reason = "no answer" if isinstance(error, httpx.ConnectTimeout) else "no connection"
    cause: BaseException | None = error
    while cause := cause and (cause.__cause__ or cause.__context__):
        if isinstance(cause, ssl.SSLError):
            return f"TLS failed: {cause.reason}"
        if isinstance(cause, OSError) and cause.errno:
            reason = os.strerror(cause.errno) if cause.errno > 0 else str(cause.strerror)
    return reason
