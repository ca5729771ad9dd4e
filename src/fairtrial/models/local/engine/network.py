"""A model's own forward pass, with logits only where they are read."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from fairtrial.errors import Void
from fairtrial.models.local.engine.loading import view_of
from fairtrial.models.local.engine.projections import Projections


class Network:
    """Rows are dropped on their way into the head, so the model still scales and caps its logits itself."""

    def __init__(self, model: Any, projections: Projections) -> None:
        self.model: Any = view_of(model)
        self.device: torch.device = self.model.get_input_embeddings().weight.device
        self.projections = projections
        self.tokens_computed = 0
        self._rows: Sequence[int] = ()
        head = self.model.get_output_embeddings()
        if head is None:
            raise Void(f"{type(model).__name__} has no output layer, so it gives no token probabilities.")
        projections.rewire(self.model, head)
        head.register_forward_pre_hook(lambda _, given: (given[0][:, list(self._rows)], *given[1:]))

    def run(self, ids: Sequence[Sequence[int]], rows: Sequence[int], **inputs: Any) -> Any:
        """`rows` are negative: they count from the end, since an adapter may put tokens in front."""
        self._rows = rows or [-1]
        self.tokens_computed += len(ids) * len(ids[0])
        return self.model(input_ids=self.tensor(ids), return_dict=True, **inputs)

    def tensor(self, values: Sequence[int] | Sequence[Sequence[int]]) -> Tensor:
        return torch.tensor(values, dtype=torch.long, device=self.device)
