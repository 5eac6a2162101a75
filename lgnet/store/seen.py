"""Which images a model and its ancestors have seen, so that no score counts them unannounced."""

import base64
import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from lgnet.store.provenance import Header


def file_digest(data: bytes) -> bytes:
    """The first 64 bits of the SHA-256 of an image file. Arrays hold them as "<u8"."""
    return hashlib.sha256(data).digest()[:8]


@dataclass(frozen=True)
class Seen:
    """Images stand here as their digests."""

    trained: np.ndarray
    validated: np.ndarray  # these chose an epoch or the thresholds
    complete: bool = True  # False if a model in the line is from before format 3, which kept no record

    def __or__(self, other: "Seen") -> "Seen":
        return Seen(
            np.union1d(self.trained, other.trained),
            np.union1d(self.validated, other.validated),
            self.complete and other.complete,
        )

    def spoils(self, digests: np.ndarray, split: str) -> np.ndarray:
        """Which images would flatter a score. Validation images are meant to be used again as such."""
        found = np.isin(digests, self.trained)
        return found if split == "val" else found | np.isin(digests, self.validated)

    def plain(self) -> dict[str, Any]:
        """For a header's details, under the key `seen`."""

        def packed(digests: np.ndarray) -> str:
            return base64.b64encode(np.unique(digests).astype("<u8").tobytes()).decode()

        return {
            "trained": packed(self.trained),
            "validated": packed(self.validated),
            "complete": self.complete,
        }

    @staticmethod
    def of(header: Header) -> "Seen":
        stored = header.details.get("seen", {"trained": "", "validated": "", "complete": False})
        trained, validated = (
            np.frombuffer(base64.b64decode(stored[key]), "<u8") for key in ("trained", "validated")
        )
        return Seen(trained, validated, stored["complete"])
