"""What `lgnet label` is asked for, and the phrases that stand for it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from lgnet.base.errors import LGNetError
from lgnet.base.spreadsheets import as_text
from lgnet.datasets.attributes import same_names
from lgnet.datasets.tables import roles
from lgnet.datasets.tables.cells import MEANINGS, token
from lgnet.datasets.ties import words_of

# Exactly one of each holds, so they are best told from each other. The keys are names that tables use.
_RIVALS = (
    {"ShortSleeve": "short sleeves", "LongSleeve": "long sleeves"},
    {"Trousers": "trousers", "Shorts": "shorts", "Skirt&Dress": "skirt or dress"},
    {
        "Front": "person seen from the front",
        "Side": "person seen from the side",
        "Back": "person seen from behind",
    },
    {"Female": "woman", "Male": "man"},
    {"AgeLess18": "child", "Age18-60": "adult", "AgeOver60": "elderly person"},
)
# PA-100K's names that do not say what they mean.
_MEANT = {
    "UpperStride": "striped top",
    "UpperLogo": "top with a logo",
    "UpperPlaid": "plaid top",
    "UpperSplice": "colour block top",
    "LowerStripe": "striped trousers",
    "LowerPattern": "patterned trousers",
    "HandBag": "handbag",
    "HoldObjectsInFront": "holding an object",
}
_GARMENTS = {"upper": "top", "lower": "trousers", "bottom": "trousers", "colour": "", "color": "", "body": ""}


@dataclass(frozen=True)
class Question:
    """One column. Without `values`, it is yes or no."""

    column: str
    values: tuple[str, ...] = ()
    phrase: str = ""  # the user's own

    @property
    def attributes(self) -> list[str]:
        return [f"{self.column}={value}" for value in self.values] or [self.column]

    def phrases(self) -> list[str]:
        """One for each value. For yes or no, that of yes, and then those of its rivals if it has any."""
        if self.values:
            thing = self.phrase or " ".join(_GARMENTS.get(word, word) for word in words_of(self.column))
            return [" ".join(f"{value} {thing}".split()) for value in self.values]
        for rivals in () if self.phrase else (*_RIVALS, _MEANT):
            if found := same_names([self.column.removesuffix("s"), self.column], list(rivals)):
                phrases = list(rivals.values())
                own = phrases.pop(max(found.values()))
                return [own] if rivals is _MEANT else [own, *phrases]
        return [self.phrase or " ".join(words_of(self.column)) or self.column]


def parse_questions(options: Sequence[str]) -> list[Question]:
    """`hard hat`, `vest: an orange safety vest`, or `top colour=red,blue`. Values of one column add up."""
    questions: dict[str, Question] = {}
    for option in options:
        name, _, phrase = (" ".join(part.split()) for part in option.partition(":"))
        column, equals, listed = (part.strip() for part in name.partition("="))
        values = [token(value) for value in listed.split(",") if value.strip()]
        if not column or (equals and not values) or any(as_text(text) != text for text in (column, *values)):
            raise LGNetError(
                f"--attribute takes a name, or NAME=VALUE,VALUE, that starts with no sign, not '{option}'."
            )
        if roles.key(column) in (*roles.IMAGE, *roles.SPLIT) or roles.role(column) == "person":
            raise LGNetError(f"A column named '{column}' is not read as an attribute. Choose another name.")
        earlier = questions.get(roles.key(column), Question(column, tuple(values)))
        values = list(dict.fromkeys([*earlier.values, *values]))
        questions[roles.key(column)] = replace(earlier, values=tuple(values), phrase=phrase or earlier.phrase)
    for key, question in questions.items():
        if len(question.values) == 1:
            raise LGNetError(
                f"'{question.attributes[0]}' needs other values to choose from, with commas between them."
            )
        if question.values and all(value in MEANINGS for value in question.values):
            questions[key] = replace(question, values=())
    return list(questions.values())
