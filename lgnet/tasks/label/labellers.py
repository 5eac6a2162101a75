"""The two sources of model-made labels: SigLIP 2 with the attributes' names, or a trained model."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lgnet.base.console import counted, marked, note, printable, progress
from lgnet.base.errors import LGNetError, suggestion
from lgnet.base.files import hash_file, hash_values
from lgnet.base.threads import batched
from lgnet.config.anatomy import PARTS, PLACES
from lgnet.datasets.attributes import same_names
from lgnet.datasets.ties import tie_by_meaning, tie_by_words
from lgnet.inference.predictor import Predictor
from lgnet.store.description_cache import open_cache
from lgnet.store.seen import file_digest
from lgnet.tasks.label import by_name
from lgnet.tasks.label.questions import Question
from lgnet.vision.images import decode, read_bytes


class Answers(NamedTuple):
    question: Question
    probabilities: np.ndarray  # (images, attributes); NaN where there is nothing to see
    title: str


class ByName:
    """`weights` is as for `grounding.weights`."""

    learns = True

    def __init__(self, questions: list[Question], weights: str, device: str, cache: Path) -> None:
        if not questions:
            raise LGNetError('Say what to label, as in --attribute "hard hat", or pass --model.')
        self.questions, self._source, self._cache = questions, (weights, device), cache

    def answer(self, images: list[Path], own: list[np.ndarray]) -> list[Answers]:
        """`own` has the user's labels for each question."""
        from lgnet.modeling.descriptions import VIEWS, Describer  # slow

        describer, places = Describer(*self._source), []
        for question in self.questions:
            names = [*question.attributes, question.phrase]
            known = [place for place in tie_by_words(names, []) if place]
            places.append(known[0] if known else tie_by_meaning(question.phrases()[:1], describer.texts)[0])
        needed = list(dict.fromkeys(["whole", *places]))
        weights = self._source[0] and hash_file(Path(self._source[0]))
        maker, views, seen = hash_values(weights, PARTS, repr(PLACES)), [*map(VIEWS.index, needed)], []
        with open_cache(self._cache, maker) as cache, progress("label", len(images)) as bar:
            for paths in batched(images, 16):
                files = [(file_digest(data), data) for data in map(read_bytes, paths)]
                if new := {digest: data for digest, data in files if cache.get(digest) is None}:
                    cache.put(list(new), describer([*map(decode, new.values())]))
                seen += [np.asarray(cache.get(digest)).reshape(len(VIEWS), -1)[views] for digest, _ in files]
                bar.update(len(paths))

        def view(name: str) -> np.ndarray:
            return np.array([one[needed.index(name)] for one in seen], np.float32)

        usual, whole = by_name.usual_things(describer.texts), view("whole")
        return [
            Answers(one, by_name.answer(one, whole, view(place), labels, describer.texts, usual), one.column)
            for one, place, labels in zip(self.questions, places, own, strict=True)
        ]


class ByModel:
    learns = False

    def __init__(self, questions: list[Question], predictor: Predictor) -> None:
        """Without questions, it takes all that the model can do. A column's values are the model's."""
        self._predictor, card = predictor, predictor.card
        grouped = {card.attributes[column] for group in card.groups for column in group}
        known: dict[str, Question] = {}
        for name in card.attributes:
            column, _, value = name.partition("=") if name in grouped else (name, "", "")
            earlier = known.get(column, Question(column))
            known[column] = replace(earlier, values=(*earlier.values, value) if value else ())
        self.questions, self._columns = [], []
        matched = same_names([question.column for question in questions], list(known))
        if missing := [question.column for number, question in enumerate(questions) if number not in matched]:
            raise LGNetError(
                f"The model has no attribute '{missing[0]}'. {suggestion(missing[0], known)} "
                "Without --model, any name will do."
            )
        doubtful = {*card.weak, *card.unlearnt}
        able = [own for own in known.values() if not doubtful >= set(own.attributes)]
        if not questions and len(able) < len(known):
            left = ", ".join(column for column, own in known.items() if own not in able)
            note(printable(f"Left out what the model cannot do: {left}"))
        asked = [([*known.values()][matched[number]], one.column) for number, one in enumerate(questions)]
        for own, name in asked or [(own, own.column) for own in able]:
            self.questions.append(replace(own, column=name))
            self._columns.append([card.attributes.index(attribute) for attribute in own.attributes])

    def answer(self, images: list[Path], own: list[np.ndarray]) -> list[Answers]:
        with progress("label", len(images)) as bar:
            table = self._predictor.probabilities(counted(images, bar))
        table[table == 0] = np.nan  # which only what is out of view gets
        card = self._predictor.card
        return [
            Answers(
                one,
                table[:, columns],
                marked(one.column, all(card.attributes[c] in card.weak for c in columns)),
            )
            for one, columns in zip(self.questions, self._columns, strict=True)
        ]
