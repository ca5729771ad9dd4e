"""How an instrument or a model reads the files that a study names."""

from abc import ABC, abstractmethod

from fairtrial.errors import BadInput
from fairtrial.study.sealing import Seal


class Inputs(ABC):
    """Paths are as the study writes them. Whatever is read before registration ends gets pinned.

    Afterwards the same call gives the registered bytes, and a file that was not pinned is refused.
    """

    @abstractmethod
    def read(self, path: str, seal: Seal | None = None) -> bytes:
        """A file's bytes. Under a seal, its pin is keyed and it is not copied into the evidence."""

    @abstractmethod
    def listing(self, path: str) -> list[str] | None:
        """The sorted paths of the files below a folder, hidden ones left out; None if it is no folder."""

    def text(self, path: str) -> str:
        try:
            return self.read(path).decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise BadInput(f"{path}: byte {error.start} is not UTF-8. Save the file as UTF-8.") from None
