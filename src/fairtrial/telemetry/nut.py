"""A UPS's load, from a NUT server (RFC 9271). It only ever reads."""

import re
import socket
from urllib.parse import urlsplit

_PORT = 3493
_TIMEOUT = 0.9


def ups_load(ups: str) -> float:
    """In percent, for `name@host:port`. Raises OSError, whose text names no host."""
    name, _, place = ups.partition("@")
    try:
        address = urlsplit(f"//{place}")
        with socket.create_connection(
            (address.hostname or "localhost", address.port or _PORT), _TIMEOUT
        ) as line:
            line.sendall(f"GET VAR {name} ups.load\nLOGOUT\n".encode())
            with line.makefile("rb") as answers:
                answer = answers.readline(1024).decode(errors="replace").strip()
    except ValueError:
        raise OSError("the address is not valid") from None
    if found := re.fullmatch(r'VAR \S+ ups\.load "\s*(\d+(\.\d*)?)\s*"', answer):
        return float(found[1])
    refusal = re.match(r"ERR ([A-Z-]+)", answer)
    raise OSError(f"NUT answers {refusal[1]}" if refusal else "the answer is not a load")
