"""What a model says about one image, or about one person in a clip."""

from dataclasses import dataclass, field

import numpy as np

Box = tuple[float, float, float, float]


@dataclass(slots=True, unsafe_hash=True)  # a frozen one is slower to make
class Attribute:
    probability: float
    present: bool
    box: Box | None  # (x0, y0, x1, y1) in the caller's pixels; None where the attribute is not present
    visible: bool = True  # False where its place is out of view. The probability is 0 then.
    weak: bool = False  # True where the model is known to do this attribute badly


@dataclass(frozen=True, slots=True)
class Prediction:
    attributes: dict[str, Attribute]
    in_frame: bool = True  # False for a box that lies outside its frame. Nothing is present then.
    person: float = 1.0  # the probability that the image shows one. Below 0.5, nothing is visible.

    def __getitem__(self, name: str) -> Attribute:
        return self.attributes[name]

    @property
    def present(self) -> list[str]:
        return [name for name, attribute in self.attributes.items() if attribute.present]


@dataclass(frozen=True, slots=True)
class Person(Prediction):
    """Attributes that are pooled over a track. Their boxes are in the thumbnail's pixels."""

    number: int = 0
    first: float = 0  # seconds
    last: float = 0
    frames: int = 0  # in how many the person was found
    thumbnail: np.ndarray | None = field(default=None, repr=False, compare=False)  # the clearest crop, in RGB
    views: list[np.ndarray] = field(default_factory=list, repr=False, compare=False)  # small, first to last
