"""What each training step does: its images and its learning rate. Both follow from the step's number."""

import math
from collections.abc import Iterator

import numpy as np

from lgnet.config.settings import Training
from lgnet_trainer.batches import Request
from lgnet_trainer.team import Team

_WARM_UP = 0.15


class Schedule:
    def __init__(self, rows: np.ndarray, settings: Training, seed: int, team: Team) -> None:
        self._rows, self._settings, self._seed, self._team = rows, settings, seed, team
        self.batch = max(min(settings.batch, len(rows)) // team.size, 2) * team.size
        self.epochs = settings.epochs or max(1, round(settings.effort * (1000 / len(rows)) ** 0.3))
        self.per_epoch = len(rows) // self.batch
        self.steps = self.epochs * self.per_epoch

    def requests(self, start: int) -> Iterator[Request]:
        """This process's share of every batch from step `start` on."""
        for epoch in range(start // self.per_epoch, self.epochs):
            random = np.random.default_rng([self._seed, epoch])
            order, mirrored = random.permutation(self._rows), random.random(len(self._rows)) < 0.5
            for step in range(max(start - epoch * self.per_epoch, 0), self.per_epoch):
                own = self._team.share(np.arange(step * self.batch, (step + 1) * self.batch))
                yield Request(order[own], mirrored[own], training=True)

    def step_seed(self, step: int) -> int:
        """Seeding each step afresh leaves no random state to save."""
        return int(np.random.SeedSequence([self._seed, step, self._team.rank]).generate_state(1)[0])

    def rate(self, step: int) -> float:
        """The learning rate as a share of the highest."""
        done = (step + 0.5) / self.steps
        if self._settings.schedule == "step":
            return 0.1 ** ((done > 0.4) + (done > 0.8))
        if done < _WARM_UP:
            return done / _WARM_UP
        return (1 + math.cos(math.pi * (done - _WARM_UP) / (1 - _WARM_UP))) / 2
