"""One pass on a server: batches of requests, and the watch on which model answers them."""

import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

import msgspec

from fairtrial.errors import BadInput, Void
from fairtrial.models.protocol import Model, Receipt
from fairtrial.models.requests import Choose, Chosen, Force, Forced, Generate, Measures, Reply, Request, Usage
from fairtrial.models.servers.dialect import Dialect, total
from fairtrial.models.servers.line import Overflow, Rejected
from fairtrial.models.servers.loop import Loop, each
from fairtrial.models.tokens import common_prefix

T = TypeVar("T")

RECHECK_SECONDS = 2.0

Sightings = dict[tuple[str, str | None], dict[str, str]]
"""The identity first seen during this command, by address and declared name."""


class ServerModel(Model):
    def __init__(self, dialect: Dialect, loop: Loop, sightings: Sightings) -> None:
        self.concurrency = dialect.line.arm.concurrency
        self._dialect = dialect
        self._line = dialect.line
        self._loop = loop
        self._sightings = sightings
        self._checked = (0.0, 0)
        """When the identity was last checked, and how many retries there had been."""
        self._usage = Usage()
        self._journalled: dict[str, str] = {}

    def measure(self, requests: Sequence[Request]) -> Measures:
        try:
            measured = self._loop.run(each(self._dialect.measure, requests))
        except Rejected as rejection:
            raise BadInput(
                f"{rejection} It was asked to apply its chat template. A base model needs one given to the "
                "server, and a template that refuses a system message needs that text in the user's message."
            ) from None
        return Measures([one for one, _ in measured], common_prefix([ids for _, ids in measured]))

    def start(self, shared_tokens: int, earlier: Receipt | None) -> Receipt:
        return self._loop.run(self._start(earlier or {}))

    def choose(self, requests: Sequence[Choose]) -> list[Chosen]:
        try:
            return self._loop.run(self._batch(self._dialect.choose, requests))
        except Overflow as overflow:
            raise Void(f"{overflow} Give the server a larger one, or shorten the prompt.") from None

    def force(self, requests: Sequence[Force]) -> list[Forced]:
        return self._loop.run(self._batch(self._dialect.force, requests))

    def generate(self, requests: Sequence[Generate]) -> list[Reply]:
        return self._loop.run(self._batch(self._dialect.generate, requests))

    def finish(self) -> Receipt:
        self._loop.run(self._recheck())
        dialect = self._dialect
        checks = [_check(name, None, detail) for name, detail in dialect.unchecked.items()]
        named = "; ".join(f"{part}: {value}" for part, value in dialect.expected.items())
        checks.append(
            _check("one model answered throughout", True if named else None, named or "It gives no name.")
        )
        receipt: Receipt = {
            "retries": self._line.retried,
            "usage": msgspec.to_builtins(self._usage),
            "checks": checks,
        }
        return receipt | ({"fingerprints": sorted(dialect.fingerprints)} if dialect.fingerprints else {})

    async def _start(self, earlier: Receipt) -> Receipt:
        dialect = self._dialect
        identity = await dialect.identify()
        # Passes on one model share what is expected of it, so that a change between two of them is seen too.
        dialect.expected = self._sightings.setdefault((self._line.url, dialect.name), dict(identity.model))
        found = dialect.require_known(identity.model, dialect.expected)
        dialect.expected |= dialect.require_known(found, earlier.get("identity", found))
        self._require_own_model(identity.model)
        self._journalled = earlier.get("identity", dict(dialect.expected))
        self._checked = time.monotonic(), self._line.retried

        checks = [_check("the weights are the registered ones", None, "A server's are declared, not hashed.")]
        for part, value in identity.server.items():
            if earlier.get(part, value) != value:
                checks.append(
                    _check(f"the server's {part} stayed the same", None, f"{earlier[part]}, then {value}")
                )
        return {
            "server": self._line.arm.server,
            "identity": dict(dialect.expected),
            **identity.server,
            "checks": checks,
        }

    def _require_own_model(self, identity: dict[str, str]) -> None:
        name = self._dialect.name
        if not (name and self._dialect.ignores_name):
            return
        for (url, other), seen in self._sightings.items():
            if url == self._line.url and other not in (name, None) and seen.items() >= identity.items():
                raise BadInput(
                    f"{self._line.name} answers with one model for both `{self._dialect.public(other)}` and "
                    f"`{self._dialect.public(name)}`. Start a server for each, and give each arm its `url`."
                )

    async def _batch(self, read: Callable[[Any], Awaitable[T]], requests: Sequence[Request]) -> list[T]:
        results = await each(read, requests)
        if self.remember and self._dialect.expected != self._journalled:
            self._journalled = dict(self._dialect.expected)
            self.remember({"identity": self._journalled})
        self._usage = total([self._usage, *(getattr(result, "usage", None) or Usage() for result in results)])
        # A retry may mean that the server was started again, perhaps with other weights.
        when, retried = self._checked
        if retried != self._line.retried or time.monotonic() - when >= RECHECK_SECONDS:
            await self._recheck()
        return results

    async def _recheck(self) -> None:
        checked = time.monotonic(), self._line.retried
        self._dialect.require_known((await self._dialect.identify()).model, self._dialect.expected)
        self._checked = checked


def _check(name: str, passed: bool | None, detail: str) -> Receipt:
    return {"name": name, "passed": passed, "detail": detail}
