"""Where an arm's server is, and which key it is sent."""

import os
import re
from dataclasses import dataclass
from ipaddress import ip_address
from urllib.parse import urlsplit

from fairtrial.errors import BadInput
from fairtrial.study.arms import ServerArm

_DEFAULT_URLS = {
    "vllm": "http://127.0.0.1:8000",
    "sglang": "http://127.0.0.1:30000",
    "llamacpp": "http://127.0.0.1:8080",
    "ollama": "http://127.0.0.1:11434",
    "openai": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com",
}
_VENDOR_KEYS = {"openai": "OPENAI_API_KEY", "anthropic": "ANTHROPIC_API_KEY"}


@dataclass(frozen=True)
class Address:
    url: str
    """What each route is appended to."""
    key_env: str | None

    @classmethod
    def of(cls, arm: ServerArm) -> "Address":
        url = _root(arm.server, arm.url or _DEFAULT_URLS[arm.server])
        vendor_key = _VENDOR_KEYS.get(arm.server) if url == _DEFAULT_URLS[arm.server] else None
        return cls(url, arm.key_env or vendor_key)

    @property
    def on_loopback(self) -> bool:
        host = urlsplit(self.url).hostname or ""
        try:
            return ip_address(host).is_loopback
        except ValueError:
            return host == "localhost"

    def key(self) -> str | None:
        if self.key_env is None:
            return None
        key = os.environ.get(self.key_env, "").strip()
        if not key:
            # People paste the key itself as `key_env`, and the message must not repeat it.
            name = self.key_env if self.key_env.isupper() else "that `key_env` names"
            raise BadInput(f"The environment variable {name} is not set. Put the key for {self.url} in it.")
        if not re.fullmatch(r"[!-~]+", key):
            raise BadInput(
                f"The environment variable {self.key_env} holds a space, a line break or another character "
                "that no key has. Set it to the key alone."
            )
        return key


def _root(server: str, url: str) -> str:
    """No message quotes the address, since a faulty one may hold a password."""
    where = f"study.yaml: the `url` of the {server} server"
    if any(mark in url for mark in "@?#"):
        raise BadInput(
            f"{where} holds a user, a password or a query, which the evidence would publish. "
            "Remove it, and name the variable that holds the key under `key_env`."
        )
    try:
        parts = urlsplit(url.strip())
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not re.fullmatch(r"[!-~]+", url.strip()):
        raise BadInput(f"{where} is not an address. Write it as http://HOST:PORT or https://HOST.")
    path = parts.path.rstrip("/")
    if server == "openai":
        path = path.removesuffix("/chat/completions") or "/v1"
    else:
        path = re.sub(r"/v1(/messages|/completions|/chat/completions)?$", "", path)
    return f"{parts.scheme}://{parts.netloc.lower()}{path}"
