from dataclasses import replace

import numpy as np

from lgnet.evaluation.metrics import HEADLINE
from lgnet.evaluation.paired import Outcome, differences

NOISE = np.random.default_rng(0).normal(0, 5, (200, len(HEADLINE)))


def outcome(score, noise=NOISE):
    return Outcome("one index", dict.fromkeys(HEADLINE, score), score + noise)


def shown(ours, theirs):
    return map(str, differences(ours, theirs))


def test_noise_that_runs_share_cancels():
    assert set(shown([outcome(71), outcome(73)], [outcome(70.5)])) == {"+1.5 (1.5 to 1.5)"}


def test_the_interval_holds_the_central_95_percent():
    spread = np.linspace(-10, 10, 200)[:, None]
    assert set(shown([outcome(70, NOISE + spread)], [outcome(71)])) == {"-1.0 (-10.5 to 8.5)"}


def test_runs_on_other_images_and_undefined_scores_give_no_figure():
    assert set(shown([outcome(70)], [replace(outcome(71), images="another")])) == {"n/a"}
    undefined = Outcome("one index", dict.fromkeys(HEADLINE), NOISE * np.nan)
    assert set(shown([undefined], [undefined])) == {"n/a"}
