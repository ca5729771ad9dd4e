"""The base of every block of keys in a study file."""

from pydantic import BaseModel, ConfigDict


class Keys(BaseModel):
    """Scalars arrive as the words that were typed, and each field's type converts its own.

    A field's docstring is its entry in the JSON Schema and in the reference.
    """

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )
