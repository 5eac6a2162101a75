"""The paper's: each part counts by its affinity with the attribute's box."""

from lgnet.modeling.local_branch import LocalBranch, Parts, View

LAYERS = ()


def pool(branch: LocalBranch, view: View) -> Parts:
    return branch.classify(branch.describe(view))
