import numpy as np
import pytest

from lgnet.base.errors import LGNetError
from lgnet.config.anatomy import PARTS, PLACES, ZONES
from lgnet.datasets.readers.peta import PUBLISHED
from lgnet.datasets.ties import WORDS, tie_by_meaning, tie_by_words

NAMES = {
    "person": "Female, AgeOver60, Age18-60, Front, Back, personalLess30, gender=female, action-Calling",
    "hat": "Hat, accessoryHat, hs-Hat, hard hat, HARD_HAT, top hat, Helmets",
    "glasses": "Glasses, accessorySunglasses, safety goggles",
    "hair": "hairLong, hair=long, hs-BaldHead, Hair-Length-Short",
    "bag": "HandBag, ShoulderBag, carryingPlasticBags, attach-SingleShoulderBag, load=bag",
    "backpack": "Backpack, back pack, carryingBackpack",
    "held": "HoldObjectsInFront, carryingOther, attach-Box, umbrella",
    "sleeves": "ShortSleeve, Short sleeve, upperBodyNoSleeve, long-sleeved",
    "top": "UpperStride, hi-vis vest, top colour=red, upperBodyVNeck, upblack, up=short, ub-TShirt",
    "coat": "LongCoat, upperBodyJacket",
    "bottom": "LowerStripe, lowerBodySuits, lowerBodyLogo, downred, down=short",
    "trousers": "Trousers, lowerBodyJeans, clothes=pants",
    "shorts": "Shorts, lowerBodyHotPants",
    "skirt": "Skirt&Dress, lowerBodyShortSkirt, dresses",
    "shoes": "footwearSandals, shoes-Leather",
    "boots": "boots, footwearBoots",
    None: "laptop, that, 帽子, attr7",
}


@pytest.mark.parametrize("place", NAMES)
def test_a_name_gives_its_place(place):
    names = NAMES[place].split(", ")
    assert dict(zip(names, tie_by_words(names, ()), strict=True)) == dict.fromkeys(names, place)


def test_no_published_name_of_peta_needs_the_language_model():
    assert None not in tie_by_words(PUBLISHED, ())


def test_a_category_without_a_known_word_lies_where_its_fellows_do():
    assert tie_by_words(["ppe=none", "ppe=helmet", "other=none"], ()) == ["hat", "hat", None]


def test_the_setting_has_the_last_say():
    names = ["Hat", "colour=red", "colour=blue", "attr7"]
    declared = [["COLOUR", "Top"], ["hat", "head"]]
    assert tie_by_words(names, declared) == ["head", "top", "top", None]


@pytest.mark.parametrize(
    ("pair", "message"), [(["Hat", "hatt"], "mean 'hat'"), (["Hut", "hat"], "no attribute")]
)
def test_a_slip_in_the_setting_is_named(pair, message):
    with pytest.raises(LGNetError, match=message):
        tie_by_words(["Hat"], [pair])


def test_an_unknown_name_goes_to_the_word_of_like_meaning_or_else_to_the_person():
    def embed(texts):
        """All texts have much in common, as in the real model."""
        meanings = [{"帽子": "hat"}.get(text, text) for text in texts]
        return 1 + np.eye(len(texts))[[meanings.index(meaning) for meaning in meanings]]

    assert tie_by_meaning(["帽子", "attr7"], embed) == ["hat", "person"]


def test_the_tables_name_only_what_exists():
    assert set(WORDS.values()) == set(PLACES)
    for place in PLACES.values():
        assert place.zone in ZONES
        assert {*place.shows, *place.around} <= set(PARTS)
