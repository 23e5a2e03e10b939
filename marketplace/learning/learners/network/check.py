"""Tries a user's own model on made-up rows, so that a study fails at its start or not at all."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch.overrides import TorchFunctionMode

from marketplace.config.limits import MOST_WEIGHTS
from marketplace.errors import InputError, blamed
from marketplace.federation.messages import Agreement, Sgd
from marketplace.learning.learners import LocalRound
from marketplace.learning.learners.network.flat import Network
from marketplace.learning.learners.network.local import AUXILIARY_WEIGHT, train_one
from marketplace.learning.learners.network.outputs import heads_in, tensors_in
from marketplace.notes import Note, note

_STEPS = 3  # Some faults, such as a graph that is kept in a buffer, need a second step to show.
_RATE = 1e-3
_CASTS = {"long", "int", "short", "char", "byte", "to", "type", "type_as", "as_tensor"}
_UNSCALED = "set data.scaling=none, and let the model scale any other columns itself"


def check_own_model(agreement: Agreement, scaling_chosen: bool) -> list[Note]:
    """Raise `InputError` with the reason, or return notes on how the model will be trained."""
    spec, notes = agreement.model, []
    network = Network(spec, agreement.layout)
    if network.trainable > MOST_WEIGHTS:
        raise InputError(
            f"{spec.target} has {network.trainable:,} weights to train, beyond the limit of "
            f"{MOST_WEIGHTS:,}"
        )
    if _reads_codes(network):
        if not scaling_chosen:
            raise InputError(
                f"{spec.target} reads whole numbers, such as codes, from features that are scaled; "
                f"{_UNSCALED}. If that is meant, set data.scaling=columns"
            )
        notes.append(note("scaled_codes", model=spec.target))
    cure = f". If it needs the files' own values, {_UNSCALED}" if network.scaled().any() else ""
    with blamed(f"{spec.target} fails in training mode", cure), network.seeded(0):
        x = network.probe_rows(agreement.sgd.batch_size)
        notes += _output_notes(network, x, cure)
        _train(network, x)
    with blamed(f"{spec.target} cannot be stored and loaded again"):
        _check_copy(network)
    return notes


class _Casts(TorchFunctionMode):
    """Records the results of all casts from floats to integers."""

    def __init__(self) -> None:
        super().__init__()
        self.results: list[torch.Tensor] = []

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        pair = [t for t in (*args[:1], result) if isinstance(t, torch.Tensor)]
        cast = getattr(func, "__name__", "") in _CASTS and len(pair) == 2
        if cast and pair[0].is_floating_point() and not result.is_floating_point():
            self.results.append(result.long())
        return result


def _reads_codes(network: Network) -> bool:
    """Whether an integer in the model counts up with a scaled feature, one for one."""
    runs, scaled = [], network.scaled()
    for step in 0, 0.25, 1:
        row = network.first_code + step * scaled.float()
        # An embedding may have no entry for the integer, which has been recorded by then.
        with network.seeded(0), suppress(Exception), _Casts() as casts:
            network.outputs(torch.stack([row, row]).numpy())
        runs.append(casts.results)
    return any(
        base.shape == near.shape == one.shape and ((near == base) & (one == base + 1)).any()
        for base, near, one in zip(*runs, strict=False)
    )


def _output_notes(network: Network, x: torch.Tensor, cure: str) -> list[Note]:
    name, notes = network.spec.target, []
    network.module.train()
    returned = network.module(x.clone())
    main, *auxiliary = heads_in(returned, (len(x), network.layout.outputs))
    if not main.requires_grad:
        raise InputError(f"no gradient leads from the output of {name} to a trainable parameter")
    if cure and not main.isfinite().all():
        raise InputError(f"{name} returns NaN or infinity for scaled rows{cure}")
    if count := len(auxiliary):
        notes.append(note("auxiliary_outputs", model=name, count=count, weight=AUXILIARY_WEIGHT))
    if others := len(tensors_in(returned)) - 1 - count:
        notes.append(note("ignored_outputs", model=name, count=others))
    if main.shape[1] > 1 and (main >= 0).all() and (main.sum(dim=1) - 1).abs().max() < 1e-4:
        notes.append(note("ends_in_softmax", model=name))
    return notes


def _train(network: Network, x: torch.Tensor) -> None:
    rows, y = np.arange(len(x)), network.task.made_up(len(x))
    sgd = Sgd(lr=_RATE, batch_size=len(x))
    job = LocalRound(network.weights(), rows, np.tile(rows, (_STEPS, 1)), sgd, 0.0, None, 0)
    train_one(network, x, torch.as_tensor(y, device=network.device), job)


def _check_copy(trained: Network) -> None:
    """Another party knows the trained model only by its vector, and `predict` by its file."""
    name, copy = trained.spec.target, Network(trained.spec, trained.layout)
    if _extra_state(copy) != _extra_state(trained):
        raise InputError(
            f"the extra state of {name} (get_extra_state) changes in training or between copies, "
            "and cannot be averaged; keep such values in a buffer (register_buffer)"
        )
    if copy.size != trained.size:
        raise InputError(f"two copies of {name} differ in their numbers of weights")
    copy.load(trained.weights())
    copy.restore_state(safetensors.torch.load(safetensors.torch.save(copy.stored_state())))
    first, again, copied = (_answers(network) for network in (trained, trained, copy))
    if _agree(first, again) and not _agree(first, copied):
        raise InputError(
            f"a copy of {name} with the same weights answers differently, so it has state outside "
            "its parameters and buffers, such as in an attribute or in extra state; give each such "
            "tensor to register_buffer in the constructor, and keep layers in an nn.ModuleList"
        )


def _extra_state(network: Network) -> str:
    """The part that a file cannot hold. Only its plain values and arrays are compared."""
    extra = [v for v in network.module.state_dict().values() if not isinstance(v, torch.Tensor)]
    return json.dumps(extra, skipkeys=True, default=lambda value: getattr(value, "tolist", list)())


def _answers(network: Network) -> np.ndarray:
    with network.seeded(0):  # for dropout that stays on
        return network.outputs(network.probe_rows().cpu().numpy())


def _agree(first: np.ndarray, second: np.ndarray) -> bool:
    return np.allclose(first, second, rtol=1e-4, atol=1e-5, equal_nan=True)
