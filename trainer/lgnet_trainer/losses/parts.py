"""Every part is trained to predict the label, and parts with more weight count more."""

from torch import Tensor

from lgnet.modeling.local_branch import Parts
from lgnet_trainer.batches import Batch
from lgnet_trainer.losses.weighted import weighted_loss


def loss(parts: Parts, batch: Batch, rates: Tensor) -> Tensor:
    each = weighted_loss(parts.logits, batch["labels"], rates, parts.weights.detach())
    if not parts.weights.requires_grad:
        return each
    # Learnt weights need the pooled logit. The loss above would only draw them to parts that agree already.
    return (each + weighted_loss(parts.pooled(), batch["labels"], rates)) / 2
