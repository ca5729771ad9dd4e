"""This machine's share of a study: its copies of the checkpoints, and its workers."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fairtrial.errors import BadInput
from fairtrial.models.local.checkpoints import Checkpoint, Checkpoints, Role, saved_dtype
from fairtrial.models.local.placement import Device, choose_device
from fairtrial.models.local.workers import Host, Seat, Workers
from fairtrial.models.protocol import ModelPin, Site
from fairtrial.study.arms import LocalArm


@dataclass(frozen=True)
class Pinned:
    checkpoints: dict[Role, Checkpoint]
    pin: ModelPin

    @property
    def paths(self) -> list[Path]:
        return [path for checkpoint in self.checkpoints.values() for path in checkpoint.files.values()]

    @property
    def weight_bytes(self) -> int:
        """About what the base takes in memory."""
        model = self.checkpoints["model"]
        on_disk = sum(self.pin.files[model.pinned_name(name)].size for name in model.files)
        loaded, saved = (
            4 if dtype == "float32" else 2 for dtype in (self.pin.facts["dtype"], saved_dtype(model))
        )
        return on_disk * loaded // saved


class Machine:
    def __init__(self, site: Site) -> None:
        self.site = site
        self.checkpoints = Checkpoints(site.locate)
        self.workers = Workers(site)
        self._warmed: set[Seat] = set()

    def device(self, asked: str | None, weight_bytes: int = 0) -> Device:
        """With a cluster, this machine only makes the token pass."""
        return choose_device("cpu" if self.site.ray else asked, weight_bytes)

    def warm(self, arm: LocalArm) -> None:
        """Have the arm's worker import torch while this process plans and hashes."""
        with suppress(BadInput):  # A study may be checked and registered where its device is absent.
            seat = _seat(arm, self.device(arm.device))
            if seat not in self._warmed and (here := self.checkpoints.at_hand(arm)):
                self._warmed.add(seat)
                self.workers.prepare(seat, here, lambda: self._likely(arm))

    def pinned(self, arm: LocalArm, registered: ModelPin | None, *, on_gpu: bool) -> Pinned:
        found = self.checkpoints.find(arm, registered)
        self.warm(arm)
        # Once registered, the dtype holds on any device.
        dtype = arm.dtype or (registered.facts.get("dtype") if registered else None)
        dtype = dtype or (saved_dtype(found["model"]) if on_gpu else "float32")
        return Pinned(found, self.checkpoints.pin(arm, found, dtype))

    def host(self, arm: LocalArm, pinned: Pinned, device: Device, *, fresh: bool) -> Host:
        return self.workers.take(_seat(arm, device), pinned.paths, lambda: self._likely(arm), fresh=fresh)

    def _likely(self, arm: LocalArm) -> list[Path]:
        """A fence is fixed when its worker starts, so it shows the files of all arms that may share it."""
        study = self.site.study
        arms = [*study.arms.values(), *(value for _, value in study)]
        return [
            path
            for other in arms
            if isinstance(other, LocalArm) and _own_code(other) == _own_code(arm)
            for path in self.checkpoints.at_hand(other)
        ]


def _own_code(arm: LocalArm) -> str | None:
    return f"{arm.model}@{arm.revision}" if arm.remote_code else None


def _seat(arm: LocalArm, device: Device) -> Seat:
    return Seat(device.gpus, _own_code(arm))
