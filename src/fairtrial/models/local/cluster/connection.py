"""Joins a Ray cluster, or starts a private one on this machine."""

import logging
import os
import socket
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import ray

from fairtrial.errors import BadInput, Stopped

_CONNECT_SECONDS = 10
_PRIVATE = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
"""Despite its name, the second keeps Ray on loopback on every system."""


@dataclass(frozen=True)
class Resources:
    node_id: str
    cpus: int
    gpus: int


class Connection:
    """Making one returns at once."""

    def __init__(self, address: str) -> None:
        self._aside = patch("ray._private.worker.print_to_stdstream", _tell)
        self._aside.start()
        # Ray ties the processes that it starts to the thread that started them, so this one stays.
        self._thread = ThreadPoolExecutor(1)
        self._opened = self._thread.submit(_connect, address)

    def nodes(self) -> list[Resources]:
        """Those that are alive and offer anything."""
        self._opened.result()
        found = [
            Resources(node["NodeID"], *(int(node["Resources"].get(kind, 0)) for kind in ("CPU", "GPU")))
            for node in ray.nodes()
            if node["Alive"]
        ]
        return [node for node in found if node.cpus or node.gpus]

    def close(self) -> None:
        if not self._opened.exception() and self._opened.result():
            self._thread.submit(ray.shutdown).result()
        self._thread.shutdown()
        self._aside.stop()


def _tell(data: dict[str, Any], **_: object) -> None:
    """Ray prints a node's death on stdout, whatever it is told, and stdout belongs to `--json`."""
    print(*data["lines"], sep="\n", file=sys.stderr)


def _connect(address: str) -> bool:
    """False where the calling program has joined a cluster already, and so is the one to leave it."""
    if ray.is_initialized():
        return False
    if address not in ("local", "auto"):
        _knock(address)
    try:
        with _private() if address == "local" else nullcontext():
            ray.init(address, include_dashboard=False, log_to_driver=False, logging_level=logging.CRITICAL)
    except Exception as error:  # Its text holds addresses, which must stay out of the journal.
        way = (
            "On a busy machine its start can time out: run again."
            if address == "local"
            else "Check `ray status`, and that the cluster has this machine's token, Python and Ray."
        )
        raise Stopped(f"Ray could not be joined ({type(error).__name__}). {way}") from None
    return True


def _knock(address: str) -> None:
    """Ray would try a wrong address for many minutes."""
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not host or not port:
        raise BadInput(f"--ray {address}: give the head's HOST:PORT, `auto` on one of its nodes, or `local`.")
    try:
        socket.create_connection((host, port), _CONNECT_SECONDS).close()
    except OSError as error:
        raise Stopped(
            f"No Ray cluster answers at that address ({error.strerror or 'timed out'}). "
            "Start its head or correct --ray, and run again."
        ) from None


@contextmanager
def _private() -> Iterator[None]:
    """Keeps a new cluster on loopback, and silent.

    Ray has no switch for the last step: with the dashboard and usage statistics off it still starts their
    server, which asks the clouds' metadata addresses where it is running.
    """
    before = {name: os.environ[name] for name in _PRIVATE if name in os.environ}
    os.environ.update(_PRIVATE)
    try:
        with (
            patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
            patch("ray._private.node.Node.start_api_server"),
        ):
            yield
    finally:  # Key by key, since other threads are reading the environment.
        for name in _PRIVATE:
            del os.environ[name]
        os.environ.update(before)
