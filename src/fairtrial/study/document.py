"""The study file's YAML as plain values, with the line of each."""

from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from fairtrial.errors import BadInput

NAME = "study.yaml"
MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_VALUES = 100_000

Where = tuple[str, ...]


@dataclass
class Document:
    """Scalars stay the words that were typed, so `no`, `007` and `1.10` survive. Only a key's `null` is None."""

    values: dict[str, Any] = field(default_factory=dict)
    lines: dict[Where, int] = field(default_factory=dict)
    scalars: list[tuple[Where, ScalarNode]] = field(default_factory=list)

    def fault(self, where: Where, cause: str) -> str:
        known = next((where[:n] for n in range(len(where), 0, -1) if where[:n] in self.lines), None)
        line = f" line {self.lines[known]}:" if known else ""
        return f"{NAME}:{line} {'.'.join(where)}: {cause}" if where else f"{NAME}: {cause}"

    def _convert(self, node: Node, where: Where) -> Any:
        if len(where) > MAX_DEPTH or len(self.lines) > MAX_VALUES:
            raise BadInput(f"{NAME}: it nests past {MAX_DEPTH} levels or holds over {MAX_VALUES} values.")
        self.lines.setdefault(where, node.start_mark.line + 1)
        if isinstance(node, ScalarNode):
            self.scalars.append((where, node))
            return str(node.value)
        if isinstance(node, SequenceNode):
            return [self._convert(child, (*where, str(index))) for index, child in enumerate(node.value)]
        return self._mapping(node, where, 0)

    def _mapping(self, node: Node, where: Where, merges: int) -> dict[str, Any]:
        if not isinstance(node, MappingNode) or merges > MAX_DEPTH:
            raise BadInput(self.fault(where, "expected keys, each as `key: value`."))
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, child in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, ScalarNode):
                raise BadInput(
                    f"{NAME}: line {line}: put quotes around a value that starts with `{{` or `[`."
                )
            if str(key.tag).endswith(":merge"):
                merged |= self._mapping(child, where, merges + 1)
                continue
            if key.value in own:
                raise BadInput(f"{NAME}: line {line}: `{key.value}` is given twice. Keep one.")
            self.lines[*where, key.value] = line
            is_null = str(child.tag).endswith(":null")
            own[key.value] = None if is_null else self._convert(child, (*where, key.value))
        return merged | own


def decode(data: bytes) -> str:
    if len(data) > MAX_BYTES:
        raise BadInput(
            f"{NAME}: it is over {MAX_BYTES} bytes. Keep items and contexts in files of their own."
        )
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise BadInput(f"{NAME}: byte {error.start} is not UTF-8. Save the file as UTF-8.") from None


def parse(text: str) -> Document:
    try:
        root = YAML(typ="safe", pure=True).compose(text)
    except MarkedYAMLError as error:
        line = error.problem_mark.line + 1
        raise BadInput(
            f"{NAME}: line {line}: this is not YAML: {error.problem}. "
            "Indent with spaces, and put quotes around text that holds `: ` or starts with a symbol."
        ) from None
    except (YAMLError, RecursionError) as error:
        raise BadInput(f"{NAME}: this is not YAML: {str(error).splitlines()[0]}") from None
    if root is None:
        raise BadInput(f"{NAME}: it is empty. `fairtrial init choice DIR` writes an example.")
    document = Document()
    document.values = document._mapping(root, (), 0)
    return document
