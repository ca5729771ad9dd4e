"""Stand-ins for a study's absolute paths, which would otherwise publish the machine's layout and its user."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path

from fairtrial.digests import sha256
from fairtrial.errors import BadInput
from fairtrial.study.document import NAME, Where, parse

_ARM_PATHS = {"model", "adapter", "context", "recorded", "python", "files", "chat_template", "writes"}
_PATH_KEYS = {"sets": {"file", "references"}, "task": {"mounts"}}
"""By the study's top-level key. Under any other, the keys are an arm's."""
_ARGUMENT_KEYS = {"command", "version_command", "env"}
_KEY_DEPTH = {"arms": 2, "sets": 2, "task": 2, "every_arm": 1, "teacher": 1}
ABSOLUTE_PATH = re.compile(r"""(?<![^\s='"`(:,<>])(?:~|/(?!/)[^\s/'"`:,;()]+)(?:/[^\s/'"`:,;()]+)+""")
_STAND_IN = re.compile(r"elsewhere-[0-9a-f]{10}")


@dataclass
class Places:
    folders: dict[str, str] = field(default_factory=dict)

    def hide(self, text: str) -> str:
        """The study's text with each absolute path's folder replaced. Lines keep their numbers."""
        found = {
            node.start_mark.index: (node, hidden)
            for where, node in parse(text).scalars
            if (hidden := self._hide_value(where, node.value)) != node.value
        }
        for start, (node, hidden) in sorted(found.items(), reverse=True):
            end = node.end_mark.index
            anchor = f"&{node.anchor} " if node.anchor else ""
            breaks = "\n" * text.count("\n", start, end)
            text = f"{text[:start]}{anchor}{json.dumps(hidden, ensure_ascii=False)}{breaks}{text[end:]}"
        return text

    def reveal(self, text: str) -> str:
        def folder(match: re.Match[str]) -> str:
            if match[0] not in self.folders:
                raise BadInput(
                    f"{NAME} no longer gives the absolute path registered as `{text}`. Put it back."
                )
            return self.folders[match[0]]

        return _STAND_IN.sub(folder, text)

    def _hide_value(self, where: Where, value: str) -> str:
        depth = _KEY_DEPTH.get(where[0], len(where))
        key = where[depth] if depth < len(where) else None
        if key in _ARGUMENT_KEYS:
            return ABSOLUTE_PATH.sub(lambda match: self._stand_in(match[0]), value)
        is_path = key in _PATH_KEYS.get(where[0], _ARM_PATHS) and value.startswith(("/", "~/"))
        return self._stand_in(value) if is_path else value

    def _stand_in(self, path: str) -> str:
        folder = path if Path(path) == Path.home() else path.rstrip("/").rpartition("/")[0]
        name = f"elsewhere-{sha256(folder.encode())[:10]}"
        self.folders[name] = folder
        return name + path[len(folder) :]
