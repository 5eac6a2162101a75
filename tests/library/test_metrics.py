import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from lgnet.evaluation.metrics import Scorer, decide, intervals, one_per_group, resample
from lgnet.evaluation.summary import calibration_error


def scorer(labels, probabilities):
    probabilities = np.array(probabilities, float)
    return Scorer(np.array(labels), probabilities, probabilities >= 0.5)


def random_case(images=200):
    random = np.random.default_rng(0)
    labels = (random.random((images, 4)) < [0.5, 0.3, 0.2, 0.04]).astype(int)
    probabilities = (0.3 * labels + 0.7 * random.random(labels.shape)).round(1)  # many ties
    labels[random.random(labels.shape) < 0.1] = -1
    return labels, probabilities


def test_scores_on_paper():
    labels = [[1, 1], [1, 0], [0, 1], [0, 0]]
    scores = scorer(labels, [[0.9, 0.4], [0.8, 0.7], [0.1, 0.6], [0.2, 0.1]]).scores()
    # Per image: accuracy 1/2, 1/2, 1, 0; precision 1, 1/2, 1, 0; recall 1/2, 1, 1, 0.
    assert scores == pytest.approx(
        {
            "mA": 75,
            "accuracy": 50,
            "precision": 62.5,
            "recall": 62.5,
            "f1": 62.5,
            "f1_per_image": 100 * (2 / 3 + 2 / 3 + 1) / 4,
            "mAP": 100 * (1 + (1 / 2 + 2 / 3) / 2) / 2,
            "common_mAP": None,
            "pooled_f1": 75,  # 3 hits, of 4 true and 4 predicted
        }
    )


def test_one_attributes_scores_on_paper():
    found = scorer([[1], [1], [1], [0], [0]], [[0.9], [0.4], [0.3], [0.8], [0.1]]).per_attribute()
    expected = {
        "mA": 5 / 12,
        "accuracy": 2 / 5,
        "precision": 1 / 2,
        "recall": 1 / 3,
        "f1": 2 / 5,
        "AP": 29 / 36,
    }
    assert {key: values[0] / 100 for key, values in found.items()} == pytest.approx(expected)


def test_unknown_labels_count_nowhere():
    labels = [[1, -1], [0, 1], [-1, 0], [-1, -1]]
    one = scorer(labels, [[0.9, 0.9], [0.1, 0.8], [0.9, 0.2], [0.9, 0.9]]).scores()
    assert one == scorer(labels, [[0.9, 0.0], [0.1, 0.8], [0.0, 0.2], [0.0, 0.0]]).scores()
    assert (one["mA"], one["mAP"], one["precision"]) == pytest.approx((100, 100, 200 / 3))


def test_an_attribute_with_one_class_is_left_out():
    found = scorer([[1, 0, 1], [0, 0, 1]], [[0.9, 0.9, 0.1], [0.1, 0.9, 0.1]])
    assert found.scored.tolist() == [True, False, False]
    assert (found.scores()["mA"], found.scores()["mAP"]) == (100, 100)


def test_average_precision_equals_scikit_learns():
    labels, probabilities = random_case()
    expected = [
        100 * average_precision_score(truth[truth >= 0], score[truth >= 0])
        for truth, score in zip(labels.T, probabilities.T, strict=True)
    ]
    scores = scorer(labels, probabilities).scores()
    assert scores["mAP"] == pytest.approx(np.mean(expected))
    assert scores["common_mAP"] == pytest.approx(np.mean(expected[:3]))


def test_weights_equal_repeated_images():
    labels, probabilities = random_case()
    weights = np.random.default_rng(1).integers(0, 3, len(labels))
    repeated = scorer(labels.repeat(weights, 0), probabilities.repeat(weights, 0)).scores()
    assert scorer(labels, probabilities).scores(weights.astype(float)) == pytest.approx(repeated)


def test_copies_of_a_person_do_not_narrow_the_interval():
    labels, probabilities = random_case(60)
    copies = scorer(labels.repeat(9, 0), probabilities.repeat(9, 0))

    def width(people):
        interval = intervals(resample([copies], people, 300)[0])["f1"]
        assert interval[0] < copies.scores()["f1"] < interval[1]
        return interval[1] - interval[0]

    assert width(np.arange(60).repeat(9)) / width(np.full(540, -1)) == pytest.approx(3, rel=0.25)


def test_a_group_has_exactly_one_attribute():
    probabilities = np.array([[0.3, 0.4, 0.3, 0.2], [0.5, 0.5, 0, 0.1]])
    assert decide(probabilities, 0.2, [[0, 1, 2]]).astype(int).tolist() == [[0, 1, 0, 1], [1, 0, 0, 0]]


def test_a_group_goes_by_its_thresholds():
    probabilities, groups = np.array([[0.2, 0.7, 0.1], [0.05, 0.9, 0.05]]), [[0, 1, 2]]
    assert decide(probabilities, [0.1, 0.7, 0.2], groups).argmax(1).tolist() == [0, 1]
    assert decide(probabilities, 0.8, groups).astype(int).tolist() == [[0, 0, 0], [0, 1, 0]]


@pytest.mark.parametrize("seed", range(3))
def test_scaled_thresholds_always_leave_exactly_one(seed):
    random, groups = np.random.default_rng(seed), [[0, 1, 2, 3]]
    probabilities = np.vstack([random.dirichlet(np.ones(4), 500), np.full(4, 0.25)]).astype(np.float32)
    for thresholds in (random.random(4), np.ones(4)):
        assert (decide(probabilities, one_per_group(thresholds, groups), groups).sum(1) == 1).all()


def test_a_perfect_model_of_one_rare_attribute_has_a_pooled_f1_of_100():
    labels = [[1]] + [[0]] * 9
    scores = scorer(labels, np.array(labels, float)).scores()
    assert (scores["f1"], scores["pooled_f1"]) == pytest.approx((10, 100))


def test_calibration_error_on_paper():
    probabilities, labels = np.array([[0.25] * 4, [0.95] * 4]), np.array([[1, 0, 0, 0], [1, 1, 0, 0]])
    assert calibration_error(probabilities, labels) == pytest.approx(45 / 2)
