"""Turns a command's outcome or error into text or JSON, and an exit code."""

import json
import re
from collections.abc import Callable
from typing import Annotated, Any, Protocol

import typer

from fairtrial.errors import FairtrialError, Stopped

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document on stdout.")]
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


class Outcome(Protocol):
    @property
    def exit_code(self) -> int: ...

    def document(self) -> dict[str, Any]: ...


def echo(text: str, *, err: bool = False) -> None:
    """A study's words never reach the terminal as escape sequences."""
    typer.echo(_CONTROL.sub(lambda match: ascii(match[0])[1:-1], text), err=err)


def finish(command: Callable[[], Outcome], as_json: bool) -> None:
    try:
        outcome = command()
    except FairtrialError as error:
        raise _failure(error, as_json) from None
    except KeyboardInterrupt:
        raise _failure(Stopped("Interrupted."), as_json) from None
    echo(json.dumps(outcome.document(), indent=1, allow_nan=False) if as_json else str(outcome))
    raise typer.Exit(outcome.exit_code)


def _failure(error: FairtrialError, as_json: bool) -> typer.Exit:
    resumes = isinstance(error, Stopped) and "resume" not in str(error)
    echo(str(error) + " The same command resumes." * resumes, err=True)
    if as_json:
        echo(json.dumps({"errors": error.faults, "exit_code": error.exit_code}, indent=1))
    return typer.Exit(error.exit_code)
