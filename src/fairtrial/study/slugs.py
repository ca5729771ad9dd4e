"""Names of groups and answers, as parts of a figure's name."""

import keyword
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

from fairtrial.digests import digest


def slugs(names: Iterable[str]) -> dict[str, str]:
    """A distinct identifier for each name, whatever their order.

    Where names share a slug, one that is its own slug keeps it, and the others gain a hash of themselves.
    """
    plain = {name: _slug(name) for name in names}
    uses = Counter(plain.values())
    taken = set(uses)
    for name in sorted(plain):
        if not plain[name] or (uses[plain[name]] > 1 and plain[name] != name):
            slug = _slug(f"{plain[name] or 'n'}_{digest(name)[:6]}")
            while slug in taken:
                slug += "x"
            taken.add(slug)
            plain[name] = slug
    return plain


def _slug(name: str) -> str:
    # Latin letters lose their accents. Other scripts stay, in the form to which Python's parser folds them.
    text = unicodedata.normalize("NFKD", unicodedata.normalize("NFKC", name).casefold())
    text = unicodedata.normalize("NFKC", re.sub(r"(?<=[a-z])[\u0300-\u036f]+", "", text))
    text = "".join(
        char if unicodedata.category(char)[0] in "LMN" and f"a{char}".isidentifier() else " " for char in text
    )
    slug = re.sub(r"(?<=_)vs(?=_)", "v", "_".join(text.split()))
    if slug and not slug.isidentifier():
        slug = unicodedata.normalize("NFKC", f"n{slug}")
    return f"{slug}_" if keyword.iskeyword(slug) else slug
