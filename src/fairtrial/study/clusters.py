"""Clusters that share an item are no independent evidence, and become one."""

from collections.abc import Iterable


def merged(overlaps: Iterable[Iterable[str]]) -> dict[str, str]:
    """Given the names that belong together, the least name that each is linked to, where that is another."""
    parents: dict[str, str] = {}

    def root(name: str) -> str:
        while name in parents:
            parents[name] = parents.get(parents[name], parents[name])
            name = parents[name]
        return name

    for names in overlaps:
        least, *others = sorted({root(name) for name in names})
        parents.update(dict.fromkeys(others, least))
    return {name: root(name) for name in parents}
