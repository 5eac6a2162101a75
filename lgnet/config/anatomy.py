"""What grounding knows about a person: the parts that get a map, and the places that attributes lie in."""

from dataclasses import dataclass

# Each part's map is found by the mean of its phrases.
BODY = {
    "hat": ("hat", "cap", "beanie", "helmet"),
    "hair": ("hair", "long hair", "short hair"),
    "face": ("face", "mouth and chin"),
    "glasses": ("glasses", "sunglasses", "eyeglasses"),
    "scarf": ("scarf", "necktie"),
    "shirt": ("shirt", "t-shirt", "sweater", "blouse"),
    "coat": ("coat", "jacket", "long coat"),
    "arm": ("arm", "hand", "bare arm"),
    "trousers": ("trousers", "jeans", "pants"),
    "shorts": ("shorts", "denim shorts"),
    "skirt": ("skirt", "mini skirt", "long skirt"),
    "dress": ("dress",),
    "legs": ("bare legs", "knees", "tights"),
    "shoes": ("shoes", "sneakers", "high heels", "sandals"),
    "boots": ("boots",),
    "bag": ("bag", "handbag", "shoulder bag", "purse"),
    "backpack": ("backpack",),
    "object": ("umbrella", "mobile phone", "cardboard box", "paper"),
}
SURROUNDINGS = {
    "ground": ("ground", "pavement", "road", "floor"),
    "wall": ("wall", "building", "shop window", "blurry background"),
    "plants": ("grass", "trees"),
    "vehicle": ("car", "bicycle"),
    "blur": ("blur", "noise", "dark background", "grey background", "pixelated texture"),
}
PARTS = BODY | SURROUNDINGS

# What can be in or out of view, from its top to its bottom as shares of a whole crop's height.
ZONES = {"person": (0, 1), "head": (0, 0.16), "torso": (0.16, 0.5), "legs": (0.5, 0.9), "feet": (0.86, 1)}


@dataclass(frozen=True)
class Place:
    zone: str  # it is visible when this is
    shows: dict[str, float]  # its box goes round the weighted sum of these parts' maps
    around: tuple[str, ...] = ()  # where else to look: a bare head says that there is no hat
    tighter: float = 0  # added to `cams.threshold`
    single: bool = False  # one object, so the box takes only the peak's region

    def looks_at(self, part: str) -> bool:
        return self.shows.get(part, 0) > 0 or part in self.around


def _equally(*parts: str) -> dict[str, float]:
    return dict.fromkeys(parts, 1.0)


_LOWER = ("trousers", "shorts", "skirt", "dress", "legs")
_NOT_BEHIND = dict.fromkeys(("ground", "wall", "blur"), -0.1)  # or a faint map may peak on the background

# Parts that are easily taken for each other lend each other some weight.
PLACES = {
    "person": Place("person", _equally(*BODY), (), 0.35, single=True),
    "head": Place("head", _equally("hat", "hair", "face", "glasses"), (), 0.1, single=True),
    "hat": Place("head", {"hat": 1, "hair": 0.3}, (), 0.12, single=True),
    "hair": Place("head", {"hair": 1, "hat": 0.3}, (), 0.1, single=True),
    "face": Place("head", _equally("face", "glasses"), (), 0.15, single=True),
    "glasses": Place("head", {"glasses": 1} | _NOT_BEHIND, ("face",), 0.33, single=True),
    "neck": Place("torso", {"scarf": 1} | _NOT_BEHIND, ("face", "shirt"), 0.15, single=True),
    "top": Place("torso", _equally("shirt", "coat"), ("dress",)),
    "coat": Place("torso", {"coat": 1, "dress": 1, "shirt": 0.5}, (), 0.05),
    "sleeves": Place("torso", _equally("shirt", "coat"), ("arm",)),
    "hands": Place("torso", {"arm": 1}, (), 0.1),
    "bottom": Place("legs", _equally("trousers", "shorts", "skirt"), _LOWER),
    "trousers": Place("legs", {"trousers": 1, "shorts": 0.5, "legs": 0.5}, _LOWER, 0.03),
    "shorts": Place("legs", {"shorts": 1, "skirt": 0.5}, _LOWER, 0.1),
    "skirt": Place("legs", {"skirt": 1, "dress": 1, "shorts": 0.5}, _LOWER, 0.1),
    "shoes": Place("feet", _equally("shoes", "boots")),
    "boots": Place("feet", {"boots": 1, "shoes": 0.3}, (), 0.1),
    "bag": Place("person", {"bag": 1, "backpack": 0.5}, ("arm",), 0.1, single=True),
    "backpack": Place("person", {"backpack": 1, "bag": 0.5}, (), 0.1, single=True),
    "held": Place("person", _equally("object", "bag"), ("arm",), 0.1, single=True),
}
