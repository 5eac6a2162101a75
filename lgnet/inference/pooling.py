"""One answer from several views of a person."""

import numpy as np

from lgnet.inference.runtimes import Arrays
from lgnet.store.card import ModelCard


class Pool:
    """A weighted mean of probabilities. A view counts for an attribute by how large its part is there."""

    def __init__(self, card: ModelCard) -> None:
        self._groups = [list(group) for group in card.groups]
        self._sums, self._weights = np.zeros((2, len(card.attributes)))
        self._person, self.views = 0.0, 0

    def add(self, view: Arrays, size: tuple[int, int], clear: float = 1.0) -> None:
        """`view` has one crop's outputs, and `clear` is the share of it that no other person covers."""
        shares = (view["boxes"][:, 2:] - view["boxes"][:, :2]).prod(1)
        weights = view["visible"] * np.sqrt(1 + shares.clip(min=0) * size[0] * size[1]) * (clear**2 + 0.01)
        self._sums += weights * view["probabilities"]
        self._weights += weights
        self._person, self.views = self._person + float(view["person"]), self.views + 1

    def outputs(self) -> Arrays:
        """Like one crop's, but without boxes. What no view showed is not visible."""
        probabilities = self._sums / self._weights.clip(min=1e-12)
        for group in self._groups:
            probabilities[group] /= max(probabilities[group].sum(), 1e-12)
        person = np.array(self._person / max(self.views, 1))
        return {"probabilities": probabilities, "visible": self._weights > 0, "person": person}
