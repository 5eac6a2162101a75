"""The mean of the guided logit and that of a second classifier, which sees the whole image's average."""

import torch

from lgnet.modeling.local_branch import LocalBranch, Parts, View

LAYERS = ("average",)


def pool(branch: LocalBranch, view: View) -> Parts:
    features = branch.describe(view)
    guided = branch.classify(features)
    whole = Parts.whole(branch.get_submodule("average")(branch.dropout(features.mean)) + branch.linear.bias)
    return Parts(
        torch.cat([guided.logits, whole.logits], -1), torch.cat([guided.weights, whole.weights], -1) / 2
    )
