"""Checkpoints on the Hugging Face Hub, through its cache."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import huggingface_hub
from huggingface_hub import constants, errors

from fairtrial.errors import BadInput, Stopped
from fairtrial.models.local.contents import listing


class Repository:
    """One commit. Once its files are in the cache, nothing here needs the network."""

    def __init__(self, id: str, revision: str | None, where: str) -> None:
        self._id, self._where = id, where
        with self._explained():
            self.commit = str(huggingface_hub.resolve_revision(id, revision=revision).resolved)
            self.names = self._names()

    def fetch(self, name: str) -> Path:
        with self._explained():
            return Path(huggingface_hub.hf_hub_download(self._id, name, revision=self.commit))

    def _names(self) -> list[str]:
        with suppress(errors.CachedRepoTreeNotFoundError):
            return [
                file.path for file in huggingface_hub.get_cached_repo_tree(self._id, revision=self.commit)
            ]
        try:
            return huggingface_hub.list_repo_files(self._id, revision=self.commit)
        except Exception:  # Whatever keeps the Hub from answering, a snapshot in the cache will do.
            if names := listing(_snapshots(self._id) / self.commit):
                return names
            raise

    @contextmanager
    def _explained(self) -> Iterator[None]:
        absent = f"{self._where}: there is no such folder in the study"
        try:
            yield
        except errors.HFValidationError:
            raise BadInput(f"{absent}, and it is not a Hub id such as `owner/name`.") from None
        except errors.GatedRepoError:
            raise BadInput(
                f"{self._where}: it is gated. Accept its terms on the Hub, then `hf auth login`."
            ) from None
        except errors.RevisionNotFoundError:
            raise BadInput(f"{self._where}: the Hub has no such revision. Correct `revision`.") from None
        except errors.RepositoryNotFoundError:
            raise BadInput(
                f"{absent}, and no such model on the Hub. Correct the name; if it is private, `hf auth login`."
            ) from None
        except Exception as error:  # The client lets through the errors of whichever HTTP library it uses.
            if isinstance(error, OSError) and error.errno:
                raise Stopped(f"{self._where}: it could not be downloaded: {error.strerror}.") from None
            raise BadInput(
                f"{absent}, it is not whole in the Hub's cache, and the Hub did not give it "
                f"({type(error).__name__}). Check the name, the connection and HF_HUB_OFFLINE."
            ) from None


def cached_snapshots(id: str) -> list[Path]:
    return sorted(_snapshots(id).glob("*/"))


def _snapshots(id: str) -> Path:
    return (
        Path(constants.HF_HUB_CACHE).expanduser().resolve() / f"models--{id.replace('/', '--')}" / "snapshots"
    )
