"""Private trainings on an open study's rows, which no ledger could pay for: ours, and Opacus's."""

import warnings

import numpy as np
import torch

from marketplace.config.privacy import private_rounds
from marketplace.errors import InputError
from marketplace.experiments.harness import Harness
from marketplace.federation.messages import Deliver, Evaluate, Payload
from marketplace.learning.private.descent import CLIP, Descent, round_noise
from marketplace.learning.private.gradients import Rows, design
from marketplace.learning.private.statistics import Statistics, finite_targets
from marketplace.seeds import generator
from marketplace.study.store import INTAKE
from marketplace.tasks import task_of
from strategies.base import read_scores

_EPOCHS, _BATCHES, _RATES = 15, 8, (0.3, 1.5, 8)  # Opacus's; the best rate counts, in hindsight


class NoisyTrainings:
    """The sellers' noise is drawn here as one sum, which has the same distribution."""

    def __init__(self, bench: Harness) -> None:
        self.market, self._bench, self._layout = bench.market, bench, bench.agreement.layout
        workers = {worker.name: worker for worker in bench.workers}
        sellers = [workers[name] for name in bench.handshake.order.sellers]
        self._stocks = [own.private.features(len(own.offered), self._layout) for own in sellers]
        self._statistics = Statistics.of(bench.federation.store.arrays(INTAKE), bench.agreement)
        self._rng = generator(bench.settings.seed, "noisy trainings")

    def scores(
        self, mixtures: np.ndarray, budget: int, repeats: int = 1, held_out: bool = False
    ) -> np.ndarray:
        purchases = [self.market.purchase(p, budget) for p in np.repeat(mixtures, repeats, axis=0)]
        scores = self._scored([self._train(rows) for rows in purchases], held_out)
        return scores.reshape(-1, repeats).mean(axis=1)

    def opacus(self, rows: np.ndarray) -> float:
        """The held-out score of DP-SGD on the same features of the pooled purchase."""
        x, y = self._bought(rows)
        return float(self._scored([self._dp_sgd(x, y, rate) for rate in _RATES], True).max())

    def _bought(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        parts = [(x[:count], y[:count]) for (x, y), count in zip(self._stocks, rows, strict=True)]
        x, y = (np.concatenate(own) for own in zip(*parts, strict=True))
        return x, finite_targets(y, self._layout)

    def _train(self, rows: np.ndarray) -> np.ndarray:
        rounds, (x, y) = private_rounds(self._bench.settings), self._bought(rows)
        noise = round_noise(self._bench.agreement, rows, rounds)
        descent = Descent(self._layout, self._statistics.centre(rows), rounds, noise)
        bought, state = Rows(design(x, descent.centre), y, task_of(self._layout)), descent.start()
        for done in range(rounds):
            gradient = bought.clipped_sum(state[0], exact=False) / rows.sum()
            state = descent.step(state, gradient + self._rng.normal(0, noise, gradient.shape), done)
        return descent.model(state)

    def _dp_sgd(self, x: np.ndarray, y: np.ndarray, rate: float) -> np.ndarray:
        try:
            from opacus import PrivacyEngine
        except ImportError:
            raise InputError("this benchmark needs: pip install 'fedmarket[bench]'") from None
        guarantee, layer = self._bench.settings.guarantee, torch.nn.Linear(x.shape[1], y.shape[1])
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

    def _scored(self, models: list[np.ndarray], held_out: bool) -> np.ndarray:
        dispatcher, agreement = self._bench.federation.dispatcher, self._bench.agreement
        request = (Deliver if held_out else Evaluate)(agreement=agreement)
        buyer = dispatcher.roster.buyer
        reply = dispatcher.ask({buyer: Payload.of(request, weights=np.array(models))})[buyer]
        scores = read_scores(buyer, reply, len(models), agreement)
        return np.array([own.value if own else np.nan for own in scores])
