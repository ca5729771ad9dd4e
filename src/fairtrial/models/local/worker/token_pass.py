"""The token pass: every request is framed, then built a second time the plain way, and the two must agree."""

from collections.abc import Sequence

from fairtrial.models.local.worker.framing import Draft, Framer
from fairtrial.models.requests import Choose, Fault, Measured, Measures, Request
from fairtrial.models.tokens import Framed, common_prefix


def measure(framer: Framer, requests: Sequence[Request]) -> Measures:
    drafts = framer.draft(requests)
    framed = framer.encode(drafts)
    pairs = zip(drafts, framed, strict=True)
    sound = [(draft, one) for draft, one in pairs if isinstance(draft, Draft) and not one.fault]
    for (draft, one), ids in zip(sound, _rebuild(framer, [draft for draft, _ in sound]), strict=True):
        if not _agree(framer, draft, one, ids):
            one.fault = Fault("tokens", "its token ids came out differently when it was built a second time")
    return Measures(
        [Measured(one.digest, len(one.context), one.fault) for one in framed],
        common_prefix([one.context for one in framed if not one.fault]),
    )


def _rebuild(framer: Framer, drafts: list[Draft]) -> list[list[int]]:
    """Rendered anew and tokenised whole, with the first answer only: orders give the others a turn."""
    texts = [
        draft.encoder.spell("".join(draft.pieces + draft.endings[:1]))
        if draft.special
        else framer.chat.prompt(draft.messages, thinking=not isinstance(draft.request, Choose))
        + "".join([draft.added, *draft.endings[:1]])
        for draft in drafts
    ]
    if not texts:
        return []
    ids: list[list[int]] = framer.tokenizer(
        texts,
        add_special_tokens=False,
        split_special_tokens=False,
        return_attention_mask=False,
        verbose=False,
    )["input_ids"]
    return ids


def _agree(framer: Framer, draft: Draft, framed: Framed, rebuilt: list[int]) -> bool:
    sent = framed.context + (framed.continuations[0] if framed.continuations else [])
    if not draft.special:
        return sent == rebuilt
    # The plain way makes a token of a special string, so here the ids need only spell the same text.
    return len({"".join(framer.tokenizer.decode(ids).split()) for ids in (sent, rebuilt)}) == 1
