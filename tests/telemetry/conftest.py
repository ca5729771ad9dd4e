import json
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def driver(program, tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    source = Path(__file__).with_name("driver.c")
    subprocess.run(
        [program("gcc"), "-shared", "-fPIC", "-o", folder / "libnvidia-ml.so.1", source], check=True
    )
    (folder / "libcuda.so.1").symlink_to("libnvidia-ml.so.1")
    return folder


class Cards:
    def __init__(self, folder):
        self.folder = folder

    def set(self, index, **values):
        for name, value in values.items():
            (self.folder / "new").write_text(str(value))
            (self.folder / "new").replace(self.folder / f"{index}.{name}")

    def ask(self, code):
        """The `result` of some code, run in a process that has yet to load a driver."""
        printing = f"{code}\nimport msgspec; print(msgspec.json.encode(result).decode())"
        return json.loads(subprocess.check_output([sys.executable, "-c", printing]))


@pytest.fixture
def cards(driver, tmp_path_factory, monkeypatch):
    """Every process started from here on finds the fake driver."""
    folder = tmp_path_factory.mktemp("cards")
    monkeypatch.setenv("FAKE_CARDS", str(folder))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(driver), prepend=":")
    return Cards(folder)
