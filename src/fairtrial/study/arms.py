"""The keys of an arm, by kind."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Discriminator, Field, Tag, model_validator

from fairtrial.study.keys import Keys

KINDS = ("server", "command", "python", "recorded", "model")
"""The key that declares each kind. A server arm also has `model`, so the first one present decides."""


class Prompt(Keys):
    system: str | None = None
    """Jinja template of the system message."""
    user: str | None = None
    """Jinja template of the user's message."""


class Prices(Keys):
    """Money per million tokens."""

    input: float = Field(ge=0)
    """For prompt tokens that were not served from a cache."""
    output: float = Field(ge=0)
    """For generated tokens."""
    cached_input: float | None = Field(None, ge=0)
    """For prompt tokens read from a cache. Default: `input`."""
    cache_write: float | None = Field(None, ge=0)
    """For prompt tokens written to a cache. Default: `input`."""


class ArmKeys(Keys):
    kind: ClassVar[str]
    operational: ClassVar[frozenset[str]] = frozenset({"label"})
    """Keys that cannot change a reading, so that amending them supersedes no pass."""

    label: str | None = None
    """Printed with the arm's figures."""


class PromptedArm(ArmKeys):
    context: str | None = None
    """A text file that is put before every prompt."""
    placebo_for: str | None = None
    """The arm whose context this arm's is a placebo for. Adds that comparison."""
    prompt: Prompt | None = None
    """Overrides the set's templates, key by key."""
    prices: Prices | None = None
    """Turns the arm's token counts into money."""


class LocalArm(PromptedArm):
    """A model that runs on this machine, through transformers."""

    kind = "model"

    model: str
    """A Hub id or a folder."""
    revision: str | None = None
    """A Hub branch, tag or commit. The lock pins the commit."""
    adapter: str | None = None
    """A PEFT adapter: a folder or a Hub id."""
    device: str | None = Field(None, pattern=r"^(cpu|mps|cuda(:\d+)?|auto)$")
    """`cpu`, `mps`, `cuda`, `cuda:N`, or `auto` to shard over every card. Default: the GPU if there is one."""
    dtype: Literal["float32", "bfloat16", "float16"] | None = None
    """Default: float32 on a CPU, the checkpoint's on a GPU."""
    threads: int | None = Field(None, ge=1)
    """CPU threads. Default: the cores that the run may use."""
    chat_template: str | None = None
    """A Jinja file that replaces the tokenizer's chat template."""
    system_as_user: bool = False
    """Put the system message at the head of the first user message, for a template that refuses one."""
    remote_code: bool = False
    """Run the model's own Python code, inside the sandbox."""


class ServerArm(PromptedArm):
    """A model behind an HTTP server."""

    kind = "server"
    operational = frozenset({"label", "key_env", "concurrency", "retries", "timeout"})

    server: Literal["vllm", "sglang", "llamacpp", "ollama", "openai", "anthropic"]
    """The protocol."""
    model: str | None = None
    """The model's name on that server."""
    url: str | None = None
    """The server's address."""
    key_env: str | None = Field(None, pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")
    """The name of the environment variable that holds the key."""
    concurrency: int = Field(4, ge=1, le=256)
    """Requests in flight at once."""
    retries: int = Field(5, ge=0, le=20)
    """Further tries of a request that met a passing fault."""
    timeout: float = Field(300, gt=0)
    """Seconds to wait for one reply."""


class CommandArm(PromptedArm):
    """A program that reads a prompt on stdin and replies on stdout. It is not sandboxed."""

    kind = "command"
    operational = frozenset({"label", "concurrency", "retries", "writes"})

    command: list[str] = Field(min_length=1)
    """The program and its arguments. `{study}` stands for the study's folder."""
    writes: list[str] = []
    """Files of the study that the arguments name and that the command itself writes. They are not pinned."""
    concurrency: int = Field(1, ge=1, le=256)
    """Copies running at once."""
    retries: int = Field(2, ge=0, le=20)
    """Further tries after an exit code other than 0."""
    timeout: float = Field(600, gt=0)
    """Seconds after which the reply counts as a time-out."""


class PythonArm(PromptedArm):
    """Someone's own decision code, run inside the sandbox."""

    kind = "python"

    python: str = Field(pattern=r"^.+\.py:[A-Za-z_]\w*$")
    """`file.py:Class`."""
    files: list[str] = []
    """Other files and folders that the code reads. They are pinned, and are all that it sees of the study."""
    packages: list[str] = []
    """Installed packages whose versions are pinned, besides those that the code imports."""
    memory_mb: int = Field(4096, ge=64)
    """The cap on resident memory."""
    timeout: float = Field(60, gt=0)
    """Seconds allowed for one decision."""


class Count(Keys):
    """A published count. It is shown, and never tested as a pair."""

    correct: int = Field(ge=0)
    """Items answered correctly."""
    n: int = Field(ge=1)
    """Items in all."""

    @model_validator(mode="after")
    def _within(self) -> Self:
        if self.correct > self.n:
            raise ValueError("`correct` is larger than `n`")
        return self


class RecordedArm(ArmKeys):
    """Results made elsewhere."""

    kind = "recorded"

    recorded: str | Count
    """A file of per-item results, a duel artifact, or a bare `{correct, n}`."""
    fields: dict[str, str] = {}
    """Maps the roles `id`, `input`, `choice`, `confidence` and `correct` to the file's columns."""
    sets: list[str] = []
    """The sets that these results are for. Default: each set whose items the file holds."""
    side: Literal["king", "challenger"] | None = None
    """Which side of a duel artifact this arm is."""


def kind_of(keys: object) -> str | None:
    if isinstance(keys, ArmKeys):
        return keys.kind
    return next((kind for kind in KINDS if isinstance(keys, dict) and keys.get(kind) is not None), None)


Arm = Annotated[
    Annotated[LocalArm, Tag("model")]
    | Annotated[ServerArm, Tag("server")]
    | Annotated[CommandArm, Tag("command")]
    | Annotated[PythonArm, Tag("python")]
    | Annotated[RecordedArm, Tag("recorded")],
    Discriminator(
        kind_of,
        custom_error_type="no_kind",
        custom_error_message="an arm needs one of `model`, `server`, `command`, `python` or `recorded`",
    ),
]
