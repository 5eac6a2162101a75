"""What grounding knows about a person: the parts that get a map, and the places that attributes lie in."""

from dataclasses import dataclass, field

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
    around: tuple[str, ...] = field(default=())  # where else to look: a bare head says that there is no hat
    tighter: float = 0.1  # added to `cams.threshold`
    single: bool = False  # one object, so the box takes only the peak's region


def _equally(*parts: str) -> dict[str, float]:
    return dict.fromkeys(parts, 1.0)


_LOWER = ("trousers", "shorts", "skirt", "dress", "legs")

PLACES = {
    "person": Place("person", _equally(*BODY)),
    "head": Place("head", _equally("hat", "hair", "face", "glasses"), single=True),
    "hat": Place("head", {"hat": 1}, ("hair",), single=True),
    "hair": Place("head", {"hair": 1}, ("hat",), single=True),
    "face": Place("head", _equally("face", "glasses"), single=True),
    "glasses": Place("head", {"glasses": 1}, ("face",), 0.3, single=True),
    "neck": Place("torso", {"scarf": 1}, ("face", "shirt"), single=True),
    "top": Place("torso", _equally("shirt", "coat"), ("dress",)),
    "coat": Place("torso", _equally("shirt", "coat"), ("dress",)),
    "sleeves": Place("torso", _equally("shirt", "coat"), ("arm",)),
    "hands": Place("torso", {"arm": 1}),
    "bottom": Place("legs", _equally("trousers", "shorts", "skirt"), _LOWER),
    "trousers": Place("legs", {"trousers": 1}, _LOWER),
    "shorts": Place("legs", {"shorts": 1}, _LOWER),
    "skirt": Place("legs", _equally("skirt", "dress"), _LOWER),
    "shoes": Place("feet", _equally("shoes", "boots")),
    "bag": Place("person", _equally("bag", "backpack"), ("arm",), single=True),
    "backpack": Place("person", _equally("bag", "backpack"), single=True),
    "held": Place("person", _equally("object", "bag"), ("arm",), single=True),
}
