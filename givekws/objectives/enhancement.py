"""The loss that the official code puts on its mask. The paper does not mention it, so it is off by default."""

from torch import Tensor

from givekws.model.network import Outputs
from givekws.objectives.base import Batch, Objective, objectives


@objectives.register("enhancement")
class Enhancement(Objective):
    """KL(softmax(clean frame) || softmax(fused frame)), summed over a query's frames and averaged over the batch."""

    needs = ("clean_audio",)

    def __init__(self) -> None:
        super().__init__()

    def forward(self, batch: Batch, outputs: Outputs) -> Tensor:
        if outputs.fused is None or batch.clean_audio is None:
            return batch.labels.new_zeros(())
        fused, clean = outputs.fused.values.float(), batch.clean_audio.values
        divergences = (clean.softmax(2) * (clean.log_softmax(2) - fused.log_softmax(2))).sum(2)
        return (divergences * outputs.fused.mask * batch.query.present["audio"][:, None]).sum(1).mean()
