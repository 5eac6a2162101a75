"""The branch's pooled logit predicts the label by itself."""

from torch import Tensor

from lgnet.modeling.local_branch import Parts
from lgnet_trainer.batches import Batch
from lgnet_trainer.losses.weighted import weighted_loss


def loss(parts: Parts, batch: Batch, rates: Tensor) -> Tensor:
    return weighted_loss(parts.pooled(), batch["labels"], rates)
