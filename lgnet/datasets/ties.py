"""Ties each attribute to a place on the person, by its name."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from lgnet.base.errors import LGNetError, suggestion
from lgnet.config.anatomy import PLACES
from lgnet.datasets.attributes import find

# The first line with a word of the name wins, so things stand before the regions that they lie in.
_WORDS = {
    "glasses": "glasses, sunglasses, eyeglasses, spectacles, goggles, eyewear",
    "hat": "hat, cap, helmet, hard hat, beanie, hood, headscarf, kerchief, turban, headwear, headgear",
    "backpack": "backpack, rucksack, knapsack, school bag",
    "bag": "bag, handbag, shoulder bag, purse, satchel, tote, briefcase, suitcase, luggage, trunk, trolley",
    "boots": "boot, wellington",
    "shoes": "shoe, sneaker, trainer, sandal, slipper, heel, sock, footwear, foot, feet",
    "hair": "hair, hairstyle, bald, ponytail",
    "face": "face, mask, beard, moustache, mustache, cigarette, smoking",
    "neck": "scarf, muffler, shawl, necktie, tie, necklace, lanyard",
    "sleeves": "sleeve, sleeved, sleeveless",
    "shorts": "shorts, hot pants",
    "skirt": "skirt, dress",
    "trousers": "trousers, jeans, pants, leggings, capri",
    "bottom": "lower body, lower, bottom, legs, lb, down",
    "coat": "coat, jacket, raincoat, overcoat, blazer, parka",
    "top": "upper body, upper, top, torso, ub, up, shirt, t-shirt, blouse, sweater, hoodie, jumper, vest, "
    "waistcoat, apron, hi-vis, logo, badge",
    "held": "umbrella, phone, smartphone, bottle, box, book, folder, carrying, holding, hold, "
    "attach, attachment",
    "hands": "glove, hand, arm, wristwatch, bracelet",
    "head": "head, headphone, earmuff, hs",
    "person": "person, personal, age, gender, sex, male, female, man, woman, child, adult, young, old, "
    "front, side, back, view, orientation, direction, pose, action, walking, running, sitting, standing, "
    "body, height, fat, thin, customer, clerk, employee, staff, uniform, accessory, colour, color",
}
WORDS = {word: place for place, words in _WORDS.items() for word in words.split(", ")}

# Market-1501 writes a garment and its colour as one word.
_JOINED = re.compile(r"\b(up|down)(?=(?:black|white|red|purple|yellow|gray|blue|green|pink|brown)\b)")
_LIKENESS = 0.33  # a name whose meaning is no nearer than this to any of the words has no place


def words_of(name: str) -> list[str]:
    """`upperBodyVNeck` gives upper, body, v and neck."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name).casefold()
    return re.findall(r"[^\W\d_]+", _JOINED.sub(r"\1 ", spaced))


def tie_by_words(attributes: Sequence[str], declared: Sequence[Sequence[str]]) -> list[str | None]:
    """Each attribute's place, or None for a name without a known word. `declared` has the last say."""
    places = [_by_words(name) for name in attributes]
    # `ppe=none` lies where `ppe=helmet` does.
    columns = [name.partition("=")[0] for name in attributes]
    fellows = {column: place for column, place in zip(columns, places, strict=True) if place}
    places = [place or fellows.get(column) for column, place in zip(columns, places, strict=True)]
    for pattern, place in declared:
        if place.casefold() not in PLACES:
            raise LGNetError(
                f"`grounding.places` names '{place}', which is no place. {suggestion(place, PLACES)}"
            )
        for column in find(attributes, [pattern], "grounding.places"):
            places[column] = place.casefold()
    return places


def _by_words(name: str) -> str | None:
    words = words_of(name)
    found = {*words, *map("".join, pairwise(words))}
    found |= {word.removesuffix(ending) for word in found for ending in ("s", "es")}
    return next((place for word, place in WORDS.items() if "".join(words_of(word)) in found), None)


def tie_by_meaning(names: Sequence[str], embed: Callable[[list[str]], np.ndarray]) -> list[str]:
    """For names in any language: the place of the word that means nearly the same, or else the person."""
    known = [word for word in WORDS if len(word) > 2]
    vectors = embed([*known, *(" ".join(words_of(name)) for name in names)])
    vectors -= vectors[: len(known)].mean(0)  # all short texts are much alike, which hides what differs
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    likeness = vectors[len(known) :] @ vectors[: len(known)].T
    return [WORDS[known[row.argmax()]] if row.max() >= _LIKENESS else "person" for row in likeness]
