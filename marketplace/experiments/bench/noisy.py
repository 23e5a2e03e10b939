"""Private trainings on an open study's rows, which no ledger could pay for: ours, and Opacus's."""

import warnings

import numpy as np
import torch

from marketplace.errors import InputError
from marketplace.experiments.harness import Harness
from marketplace.learning.private.descent import CLIP, Descent, round_noise
from marketplace.learning.private.gradients import Rows, design
from marketplace.learning.private.statistics import Statistics, finite_targets
from marketplace.seeds import generator
from marketplace.study.store import RELEASES
from marketplace.tasks import private_task

_EPOCHS, _BATCHES, _RATES = 15, 8, (0.3, 1.5, 8)  # Opacus's; the best rate counts, in hindsight


class NoisyTrainings:
    """The sellers' noise is drawn here as one sum, which has the same distribution."""

    def __init__(self, bench: Harness) -> None:
        self.market, self._bench, self._layout = bench.market, bench, bench.agreement.layout
        workers = {worker.name: worker for worker in bench.workers}
        sellers = [workers[name] for name in bench.plan.order.sellers]
        self._stocks = [own.private.features(len(own.offered), self._layout) for own in sellers]
        self._statistics = Statistics.of(bench.federation.store.arrays(RELEASES), bench.agreement)
        self._rng = generator(bench.settings.seed, "noisy trainings")

    def scores(
        self, mixtures: np.ndarray, budget: int, repeats: int = 1, held_out: bool = False
    ) -> np.ndarray:
        purchases = [self.market.purchase(p, budget) for p in np.repeat(mixtures, repeats, axis=0)]
        scores = self._bench.judged(np.array(list(map(self._train, purchases))), held_out)
        return scores.reshape(-1, repeats).mean(axis=1)

    def opacus(self, rows: np.ndarray) -> float:
        """The held-out score of DP-SGD on the same features of the pooled purchase."""
        x, y = self._bought(rows)
        models = np.array([self._dp_sgd(x, y, rate) for rate in _RATES])
        return float(self._bench.judged(models, held_out=True).max())

    def _bought(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        parts = [(x[:count], y[:count]) for (x, y), count in zip(self._stocks, rows, strict=True)]
        x, y = (np.concatenate(own) for own in zip(*parts, strict=True))
        return x, finite_targets(y, self._layout)

    def _train(self, rows: np.ndarray) -> np.ndarray:
        rounds, (x, y) = self._bench.plan.training.rounds, self._bought(rows)
        noise = round_noise(self._bench.agreement, rows, rounds)
        descent = Descent(self._layout, self._statistics.centre(rows), rounds, noise)
        bought, state = (
            Rows(design(x, descent.centre), y, private_task(self._layout)),
            descent.start(),
        )
        for done in range(rounds):
            gradient = bought.clipped_sum(state[0], exact=False) / rows.sum()
            state = descent.step(state, gradient + self._rng.normal(0, noise, gradient.shape), done)
        return descent.model(state)

    def _dp_sgd(self, x: np.ndarray, y: np.ndarray, rate: float) -> np.ndarray:
        try:
            from opacus import PrivacyEngine
        except ImportError:
            raise InputError("this benchmark needs: pip install 'fedmarket[bench]'") from None
        guarantee, layer = (
            self._bench.plan.protection.guarantee,
            torch.nn.Linear(x.shape[1], y.shape[1]),
        )
        assert guarantee is not None
        for parameter in layer.parameters():
            torch.nn.init.zeros_(parameter)
        inputs, targets = torch.from_numpy(x), torch.from_numpy(y)
        loss = torch.nn.CrossEntropyLoss() if self._layout.labels else torch.nn.MSELoss()
        numbers = torch.utils.data.TensorDataset(torch.arange(len(x)))
        with warnings.catch_warnings(action="ignore"):  # that its noise is not for production
            model, optimizer, loader = PrivacyEngine().make_private_with_epsilon(
                module=layer,
                optimizer=torch.optim.SGD(layer.parameters(), rate, momentum=0.9),
                data_loader=torch.utils.data.DataLoader(numbers, -(-len(x) // _BATCHES)),
                target_epsilon=guarantee.epsilon,
                target_delta=guarantee.delta,
                epochs=_EPOCHS,
                max_grad_norm=CLIP,
            )
            for _ in range(_EPOCHS):
                for batch in loader.batch_sampler:
                    optimizer.zero_grad()
                    loss(model(inputs[batch]), targets[batch]).backward()
                    optimizer.step()
        return torch.cat([layer.weight.T.flatten(), layer.bias]).detach().numpy()
