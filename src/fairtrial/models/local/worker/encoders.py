"""Text to token ids, without tokenising shared text twice, and with special strings as text on request."""

import json
import secrets
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

from tokenizers import Tokenizer

from fairtrial.models.local.worker.chat import any_of


class Encoder:
    """Encodes as the tokenizer does: every special string becomes its token."""

    def __init__(self, backend: Any, markers: set[str]) -> None:
        self._backend = backend
        self._cuts = any_of(_safe_cuts(backend, markers))
        self._known: dict[str, list[int]] = {}

    def shield(self, text: str) -> str:
        """A message's content, made ready to go through the template."""
        return text

    def frame(self, text: str) -> str:
        """Text whose special strings are meant as tokens, but for those that were shielded."""
        return text

    def spell(self, text: str) -> str:
        """Framed text as a reader would write it."""
        return text

    def cut(self, text: str) -> list[str]:
        """Pieces whose ids, joined, are the ids of the whole.

        A tokenizer first splits a text at its added tokens, and encodes what lies between them apart. Each
        piece keeps its marker in front, so that nothing takes it for the start of a text.
        """
        edges = [0, *(found.start() for found in self._cuts.finditer(text) if found.start()), len(text)]
        return [text[start:end] for start, end in pairwise(edges)]

    def encode(self, pieces: Iterable[str]) -> dict[str, list[int]]:
        """One batch. It remembers only these pieces, which keeps what a pass shares and bounds the rest."""
        wanted = dict.fromkeys(pieces)
        new = [piece for piece in wanted if piece not in self._known]
        encodings = self._backend.encode_batch_fast(new, add_special_tokens=False)
        self._known |= {piece: self._ids(encoding) for piece, encoding in zip(new, encodings, strict=True)}
        self._known = {piece: self._known[piece] for piece in wanted}
        return self._known

    def locate(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        """Its ids, and the characters at which each token starts and ends."""
        # A post-processor may trim offsets, which would move a token that starts with a space.
        processor, self._backend.post_processor = self._backend.post_processor, None
        encoding = self._backend.encode(text, add_special_tokens=False)
        self._backend.post_processor = processor
        return self._ids(encoding), encoding.offsets

    def _ids(self, encoding: Any) -> list[int]:
        ids: list[int] = encoding.ids
        return ids


class LiteralEncoder(Encoder):
    """Encodes a special string as the characters that it is made of, unless it belongs to the frame.

    Its tokenizer is a copy in which each special token goes by an alias that no text can hold. So a text is
    still tokenised once, whole and with offsets, and the aliases leave no trace in the ids.
    """

    def __init__(self, backend: Any, markers: set[str], special: set[str]) -> None:
        nonce = secrets.token_hex(8)
        alias = {tag: f"\U0010fffd{nonce}{n}\U0010fffd" for n, tag in enumerate(sorted(special))}
        saved = json.loads(backend.to_str())
        for token in saved["added_tokens"]:
            token["content"] = alias.get(token["content"], token["content"])
        copy = Tokenizer.from_str(json.dumps(saved))
        self._real_id = {copy.token_to_id(token["content"]): token["id"] for token in saved["added_tokens"]}
        self._swap = alias | {name: tag for tag, name in alias.items()}
        self._either = any_of(set(self._swap))
        self._aliases = any_of(set(alias.values()))
        super().__init__(copy, {alias[tag] for tag in markers})

    def shield(self, text: str) -> str:
        return self.frame(text)

    def frame(self, text: str) -> str:
        # One swap gives the frame's tags their aliases, and gives shielded text its own characters back.
        return self._either.sub(lambda found: self._swap[found.group()], text)

    def spell(self, text: str) -> str:
        return self._aliases.sub(lambda found: self._swap[found.group()], text)

    def _ids(self, encoding: Any) -> list[int]:
        return [self._real_id.get(id, id) for id in encoding.ids]


def _safe_cuts(backend: Any, markers: set[str]) -> set[str]:
    """The markers that become their token wherever they stand, and take nothing from the text before."""
    added = backend.get_added_tokens_decoder().values()
    endings = {token.content[n:] for token in added for n in range(1, len(token.content))}
    return {
        token.content
        for token in added
        if token.content in markers
        and not (token.lstrip or token.single_word or token.normalized)
        and not any(
            ending.startswith(token.content) or token.content.startswith(ending) for ending in endings
        )
    }
