"""Short ways to write requests."""

from fairtrial.models.requests import Choose, Force, Generate, Message


def messages(text):
    return (Message("user", text),) if isinstance(text, str) else tuple(Message(*turn) for turn in text)


def choose(text="Which?", names="AB", readout="letter"):
    return Choose(messages(text), readout, tuple(names))


def generate(text="Write.", seed=1, temperature=0.7, max_tokens=8, **keys):
    return Generate(messages(text), seed, temperature, max_tokens, **keys)


def force(before, scored, text="Act.", opening="<think>", **keys):
    return Force(messages(text), opening, before, scored, **keys)
