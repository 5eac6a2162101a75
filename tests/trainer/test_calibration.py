import math

import numpy as np
import pytest
import torch

from lgnet.config.settings import Stage1, Stage2
from lgnet.evaluation.metrics import decide
from lgnet.evaluation.summary import calibration_error
from lgnet.store.index import Index
from lgnet_trainer.calibration import calibrate, fit_thresholds, make_room_for_rare, threshold_rule
from lgnet_trainer.losses.weighted import weighted_loss, weighting_offset


def test_the_loss_on_paper():
    logits, labels = torch.zeros(2, 2, requires_grad=True), torch.tensor([[1, 0], [-1, 1]])
    loss = weighted_loss(logits, labels, torch.tensor([0.1, 0.4]))
    assert loss.item() == pytest.approx(math.log(2) * (math.exp(0.9) + math.exp(0.4) + math.exp(0.6)) / 2)
    loss.backward()
    assert logits.grad[1, 0] == 0


def test_the_weighted_loss_is_lowest_at_its_stated_offset():
    rates, labels = torch.tensor([0.2]), torch.tensor([[1], [0], [0], [0], [0]])
    logit = (rates.logit() + weighting_offset(rates)).requires_grad_()
    weighted_loss(logit.expand(5, 1), labels, rates).backward()
    assert logit.grad.item() == pytest.approx(0, abs=1e-6)


def simulate(val):
    """An index of 5,000 training rows and `val` validation rows, with each row's true log-odds."""
    random = np.random.default_rng(0)
    odds = 2 * random.normal(size=(5000 + val, 5)) + [0, -1, -2, -3, -8]
    labels = (random.random(odds.shape) < 1 / (1 + np.exp(-odds))).astype(np.int8)
    splits, nobody = np.repeat([0, 1], [5000, val]), np.full(len(odds), -1)
    index = Index(list("abcde"), [], list(range(5)), "", [], labels, splits, *[nobody] * 4)
    return index, torch.tensor(odds).float()


def test_overconfident_weighted_logits_become_calibrated_on_new_images():
    index, odds = simulate(400)
    logits, labels = 2 * odds + 1.5, index.labels[:5000]
    fusion, _, _ = calibrate(index, logits[5000:], None, Stage1())
    assert calibration_error(logits[:5000].sigmoid().numpy(), labels) > 7
    assert calibration_error(fusion(logits[:5000], 0 * logits[:5000]).numpy(), labels) < 2


def test_an_attribute_without_validation_positives_gets_a_sound_answer():
    index, odds = simulate(100)
    index.labels[5000:, 4] = 0
    fusion, thresholds, _ = calibrate(index, odds[5000:], None, Stage1())
    assert fusion.global_weight[4].item() == pytest.approx(fusion.global_weight[:4].mean().item(), rel=0.2)
    assert 0.002 < thresholds[4] < thresholds[0] < 0.7


@pytest.mark.parametrize(
    ("global_noise", "local_noise", "shares"), [(0, 30, (0, 0)), (2, 2, (0.4, 0.6)), (3, 0, (0.8, 1))]
)
def test_the_local_branch_gets_the_share_that_it_earns(global_noise, local_noise, shares):
    index, odds = simulate(1000)
    noise = torch.randn(2, 1000, 5, generator=torch.Generator().manual_seed(0))
    _, _, share = calibrate(
        index, odds[5000:] + global_noise * noise[0], odds[5000:] + local_noise * noise[1], Stage2()
    )
    assert shares[0] <= share <= shares[1]


def test_the_threshold_rule_spans_the_rate_and_the_level():
    rates = np.array([0.01, 0.3])
    assert threshold_rule(rates, 0.45, 1e-9) == pytest.approx(rates)
    assert threshold_rule(rates, 0.45, 1e9) == pytest.approx([0.45, 0.45])


def test_each_part_is_held_to_the_label_by_its_share():
    logits, labels, rates = torch.tensor([[[2.0, -2, 9]]]), torch.tensor([[1]]), torch.tensor([0.3])
    each = [weighted_loss(logits[..., part], labels, rates) for part in (0, 1)]
    found = weighted_loss(logits, labels, rates, torch.tensor([[[0.75, 0.25, 0]]]))
    assert found.item() == pytest.approx(0.75 * each[0].item() + 0.25 * each[1].item())


def test_the_level_for_f1_is_half_the_f1_and_has_a_floor():
    labels, rates = np.array([[1, 1], [1, 1]]), np.array([0.5, 0.5])
    half_found = fit_thresholds(np.array([[0.9, 0.1]] * 2), labels, rates, [], 1e9)
    assert half_found == pytest.approx([1 / 3] * 2)
    assert fit_thresholds(np.zeros((2, 2)), labels, rates, [], 1e9) == pytest.approx([0.25] * 2)


def test_images_without_positives_do_not_lower_the_level():
    labels = np.array([[1]] + [[0]] * 9)
    assert fit_thresholds(labels * 0.98 + 0.01, labels, np.array([0.1]), [], 1e9) == pytest.approx([0.5])


def test_a_rare_member_wins_as_often_as_it_occurs_on_new_images():
    """The model gives the rare member a third of its due, and never makes it the likeliest."""
    random, rates = np.random.default_rng(0), np.array([0.03, 0.97])
    rare = random.beta(0.5, 50, 4000)
    probabilities = np.stack([rare, 1 - rare], axis=1)
    labels = (random.random(2000) < 3 * rare[:2000])[:, None] == [True, False]
    thresholds = fit_thresholds(probabilities[:2000], labels.astype(int), rates, [[0, 1]], 2)
    present = decide(probabilities[2000:], thresholds, [[0, 1]])
    assert (present.sum(1) == 1).all()
    assert present[:, 0].mean() == pytest.approx(0.03, rel=0.3)


def test_a_sure_model_is_not_made_to_fill_a_quota():
    rare = np.array([0.99] * 2 + [1e-4] * 198)
    probabilities = np.stack([rare, 1 - rare], axis=1)
    thresholds = make_room_for_rare(probabilities, np.array([0.05, 0.95]), np.array([0.2, 0.7]))
    assert (probabilities / thresholds).argmax(1).tolist() == [0] * 2 + [1] * 198
