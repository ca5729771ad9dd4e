"""Users' Jinja templates. A value is inserted as text and never rendered again."""

from collections.abc import Collection

from jinja2 import StrictUndefined, TemplateSyntaxError, meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from fairtrial.errors import BadInput

_ENVIRONMENT = ImmutableSandboxedEnvironment(undefined=StrictUndefined, keep_trailing_newline=True)


class Template:
    def __init__(self, source: str, where: str, names: Collection[str] | None = None) -> None:
        """`where` is the study key, for messages. With `names`, any other variable is refused at once."""
        self.where = where
        try:
            self.uses = meta.find_undeclared_variables(_ENVIRONMENT.parse(source))
            self._template = _ENVIRONMENT.from_string(source)
        except TemplateSyntaxError as error:
            raise BadInput(
                f"study.yaml: {where}: line {error.lineno} of the template: {error.message}"
            ) from None
        if names is not None and (unknown := self.uses - set(names)):
            raise BadInput(
                f"study.yaml: {where}: the template uses `{min(unknown)}`. It may use: {', '.join(names)}."
            )

    def render(self, values: dict[str, object], *, sealed: bool = False) -> str:
        try:
            return self._template.render(values)
        except Exception as error:  # A template can raise whatever its filters and operators raise.
            cause = type(error).__name__ if sealed else str(error)
            raise BadInput(f"study.yaml: {self.where}: the template failed: {cause}") from None
