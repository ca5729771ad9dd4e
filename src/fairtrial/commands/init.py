"""`fairtrial init`"""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fairtrial.errors import BadInput
from fairtrial.instruments.registry import instrument_type
from fairtrial.registration.git import write_git_files
from fairtrial.registration.trial import StudyPath
from fairtrial.study.document import NAME, parse
from fairtrial.study.load import nearest
from fairtrial.study.schema import SCHEMA_FILE, schema_text

EXAMPLES = Path(__file__).parents[1] / "examples"
BORROWED = {"router": ("choice/adapter/*", "choice/test.csv")}
"""Files that one example takes from another."""


@dataclass(frozen=True)
class Initialised:
    folder: Path
    files: list[str]
    exit_code = 0

    def document(self) -> dict[str, Any]:
        return {"folder": str(self.folder), "files": self.files}

    def __str__(self) -> str:
        return (
            f"Wrote an example study to {self.folder}. Read {self.folder / NAME}, then:\n  fairtrial run "
            f"{self.folder}"
        )


def init(kind: str, folder: StudyPath) -> Initialised:
    """Write a complete, runnable example. No file that is already there is replaced."""
    kinds = sorted(study.parent.name for study in EXAMPLES.glob(f"*/{NAME}"))
    if kind not in kinds:
        raise BadInput(f"There is no example `{kind}`. {nearest(kind, kinds)}")
    source, target = EXAMPLES / kind, Path(folder)
    found = [file for pattern in (f"{kind}/**/*", *BORROWED.get(kind, ())) for file in EXAMPLES.glob(pattern)]
    names = {
        Path(*file.relative_to(EXAMPLES).parts[1:]).as_posix(): file
        for file in sorted(found)
        if file.is_file() and "__pycache__" not in file.parts
    }
    if present := [name for name in (*names, SCHEMA_FILE, "evidence") if (target / name).exists()]:
        raise BadInput(f"{target / present[0]} already exists. Give `init` a new folder.")
    text = (source / NAME).read_text(encoding="utf-8")
    try:
        for name, file in names.items():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, target / name)
        (target / NAME).write_bytes(f"# yaml-language-server: $schema={SCHEMA_FILE}\n{text}".encode())
        study_type = instrument_type(parse(text).values["instrument"]).study_type
        (target / SCHEMA_FILE).write_bytes(schema_text(study_type).encode())
        write_git_files(target, [])
    except OSError as error:
        raise BadInput(
            f"{target}: it cannot be written: {error.strerror}. Give `init` another folder."
        ) from None
    return Initialised(target, [*names, SCHEMA_FILE, ".gitattributes", ".gitignore"])
