"""The guidance, refined by a learnt score of each part's features. It stays within the guidance."""

from torch import Tensor

from lgnet.modeling.local_branch import LocalBranch, Parts, View

LAYERS = ("attention",)

# Attention learns more slowly than the classifier, or it would settle on noise before that can tell it apart.
_SCALE = 0.3


def pool(branch: LocalBranch, view: View) -> Parts:
    features = branch.describe(view)
    return refine(branch.classify(features), branch.get_submodule("attention")(features.vectors).mT)


def refine(parts: Parts, scores: Tensor) -> Parts:
    return parts._replace(weights=(parts.weights.log() + _SCALE * scores).softmax(-1))
