"""Token sequences as a tree, in which every distinct prefix is one node."""

from collections.abc import Iterator, Sequence

from fairtrial.models.tokens import shared_length

ROOT = -1
"""The node that stands for the shared prefix."""


class Trie:
    """Nodes are numbered depth-first, so node j is on the way to node i exactly when j <= i < ends[j]."""

    def __init__(self, sequences: Sequence[Sequence[int]], offset: int) -> None:
        """The first `offset` tokens of every sequence are the shared prefix, and get no node."""
        self.offset = offset
        self.tokens: list[int] = []
        self.positions: list[int] = []
        self.ends: list[int] = []
        self.ways: list[list[int]] = [[] for _ in sequences]
        """For each sequence: ROOT, then the node of each of its tokens past the prefix."""
        tails = [tuple(sequence[offset:]) for sequence in sequences]
        way: list[int] = []
        previous: tuple[int, ...] = ()
        # Sorted sequences come in depth-first order, each sharing a head with the one before.
        for index in sorted(range(len(tails)), key=tails.__getitem__):
            tail = tails[index]
            kept = shared_length(previous, tail)
            self._close(way[kept:])
            first = len(self.tokens)
            self.tokens += tail[kept:]
            self.positions += range(offset + kept, offset + len(tail))
            self.ends += [0] * (len(tail) - kept)
            way[kept:] = range(first, len(self.tokens))
            self.ways[index] = [ROOT, *way]
            previous = tail
        self._close(way)

    def _close(self, nodes: list[int]) -> None:
        for node in nodes:
            self.ends[node] = len(self.tokens)

    def __len__(self) -> int:
        return len(self.tokens)

    def branches(self) -> Iterator[range]:
        """The longest runs of nodes without a fork, depth-first."""
        start = 0
        for node in range(1, len(self) + 1):
            if node == len(self) or self.ends[node] != self.ends[start]:
                yield range(start, node)
                start = node
