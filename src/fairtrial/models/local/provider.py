"""The provider of `model:` arms. This process never imports torch or transformers."""

from contextlib import suppress

from fairtrial.errors import BadInput, need_extra
from fairtrial.models.local.machine import Machine
from fairtrial.models.local.model import LocalModel
from fairtrial.models.protocol import Model, ModelPin, Provider, Site
from fairtrial.models.requests import Ability
from fairtrial.sandbox.fence import need_sandbox
from fairtrial.study.arms import LocalArm


class LocalProvider(Provider[LocalArm]):
    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._machine = Machine(site)

    def abilities(self, arm: LocalArm) -> frozenset[Ability]:
        self._need(arm)
        self._machine.warm(arm)
        return frozenset({"letter", "label", "force", "generate"})

    def pin(self, arm: LocalArm, registered: ModelPin | None = None) -> ModelPin:
        self._need(arm)
        return self._machine.pinned(arm, registered, on_gpu=not registered and self._on_gpu(arm)).pin

    def open(
        self, arm: LocalArm, registered: ModelPin | None = None, *, sealed: bool = False, fresh: bool = False
    ) -> Model:
        self._need(arm)
        return LocalModel(self._machine, arm, registered or self.pin(arm), sealed=sealed, fresh=fresh)

    def residence(self, arm: LocalArm) -> str:
        keys = (arm.model.rstrip("/"), arm.revision, arm.device, arm.dtype, arm.threads, arm.remote_code)
        return " ".join(map(str, keys))

    def supplied(self, arm: LocalArm) -> str | None:
        return f"the Python code that comes with the model {arm.model}" if arm.remote_code else None

    def close(self) -> None:
        self._machine.workers.close()

    def _need(self, arm: LocalArm) -> None:
        need_extra("local", "A `model:` arm", "torch", "transformers", "peft")
        if arm.remote_code and self.site.study.sandbox != "none":
            need_sandbox(f"The remote code of {arm.model}")
        if arm.chat_template and not self.site.inputs.text(arm.chat_template).strip():
            raise BadInput(f"{arm.chat_template}: the chat template is empty. Write it, or remove the key.")

    def _on_gpu(self, arm: LocalArm) -> bool:
        with suppress(BadInput):
            return self._machine.device(arm.device).name != "cpu"
        return True  # It names a GPU that another machine has.
