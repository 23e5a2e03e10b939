"""Private trainings on an open study's rows, which no ledger could pay for: ours, and Opacus's."""

import warnings

import numpy as np
import torch

from marketplace.errors import InputError
from marketplace.experiments.harness import Harness
from marketplace.learning.private.descent import Descent
from marketplace.learning.private.features import fixed_width
from marketplace.learning.private.network import Network, design
from marketplace.learning.private.statistics import Statistics
from marketplace.party.private import features_of, labels_of
from marketplace.privacy.guarantee import budget_of
from marketplace.seeds import generator
from marketplace.study.store import RELEASES
from marketplace.tasks import task_of

_EPOCHS, _BATCHES, _RATES = 15, 8, (0.3, 1.5, 8)  # Opacus's; the best rate counts, in hindsight


class NoisyTrainings:
    """The sellers' noise is drawn here as one sum, which has the same distribution."""

    def __init__(self, bench: Harness) -> None:
        self.market, self._bench, self._layout = bench.market, bench, bench.agreement.layout
        workers, layout = {worker.name: worker for worker in bench.workers}, self._layout
        self._stocks = [
            (features_of(own.data, own.offered, layout), labels_of(own.data, own.offered, layout))
            for own in (workers[name] for name in bench.plan.order.sellers)
        ]
        self._statistics = Statistics.of(bench.federation.store.arrays(RELEASES))
        self._network = Network(fixed_width(layout), [], task_of(layout))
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
        return x, y

    def _train(self, rows: np.ndarray) -> np.ndarray:
        rounds, network, (x, y) = (
            self._bench.plan.training.rounds,
            self._network,
            self._bought(rows),
        )
        guarantee, centre = self._bench.plan.protection.guarantee, self._statistics.centre(rows)
        assert guarantee is not None
        variance = np.count_nonzero(rows) * rounds / budget_of(guarantee)
        descent = Descent(network, rounds, noise := 2 * network.clip * variance**0.5 / rows.sum())
        bought, state = design(x, centre).astype(np.float32), descent.start(0)
        for done in range(rounds):
            gradient = network.clipped_sum(state[0], bought, y) / rows.sum()
            state = descent.step(state, gradient + self._rng.normal(0, noise, gradient.shape), done)
        return network.uncentred(state[2], centre)

    def _dp_sgd(self, x: np.ndarray, y: np.ndarray, rate: float) -> np.ndarray:
        try:
            from opacus import PrivacyEngine
        except ImportError:
            raise InputError("this benchmark needs: pip install 'fedmarket[bench]'") from None
        guarantee, y = self._bench.plan.protection.guarantee, task_of(self._layout).targets(y)
        layer = torch.nn.Linear(x.shape[1], y.shape[1])
        assert guarantee is not None
        for parameter in layer.parameters():
            torch.nn.init.zeros_(parameter)
        inputs, targets = torch.from_numpy(x), torch.from_numpy(y).float()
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
                max_grad_norm=self._network.clip,
            )
            for _ in range(_EPOCHS):
                for batch in loader.batch_sampler:
                    optimizer.zero_grad()
                    loss(model(inputs[batch]), targets[batch]).backward()
                    optimizer.step()
        return torch.cat([layer.weight.T.flatten(), layer.bias]).detach().numpy()
