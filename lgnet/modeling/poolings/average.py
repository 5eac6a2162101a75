"""The control: a classifier on the whole image's average. It ignores the proposals."""

from lgnet.modeling.local_branch import LocalBranch, Parts, View

LAYERS = ()


def pool(branch: LocalBranch, view: View) -> Parts:
    return Parts.whole(branch.linear(branch.dropout(branch.backbone(view.pixels).mean((2, 3)))))
