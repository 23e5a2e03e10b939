"""What model.safetensors holds of a network: its state dict, as far as that is tensors."""

import torch

from marketplace.learning.learners.network.buffers import as_bytes
from marketplace.learning.learners.network.flat import Network


def stored_state(network: Network) -> dict[str, torch.Tensor]:
    """Non-persistent buffers join the state dict where a new module would have other values."""
    state = network.module.state_dict()
    kept = {name: value for name, value in state.items() if isinstance(value, torch.Tensor)}
    if unlisted := _non_persistent(network):
        new = Network(network.spec, network.layout).untrained()
        kept |= {n: t for n, t in unlisted.items() if not as_bytes(t).equal(as_bytes(new[n]))}
    return {name: tensor.detach().cpu().contiguous().clone() for name, tensor in kept.items()}


@torch.no_grad()
def restore_state(network: Network, stored: dict[str, torch.Tensor]) -> None:
    """Extra state that is no tensor stays as the constructor made it, as it did in training."""
    unlisted, state = _non_persistent(network), network.module.state_dict()
    extra = {name: value for name, value in state.items() if not isinstance(value, torch.Tensor)}
    network.module.load_state_dict(extra | {n: t for n, t in stored.items() if n not in unlisted})
    for name in unlisted.keys() & stored.keys():
        unlisted[name].data = stored[name].to(network.device)


def _non_persistent(network: Network) -> dict[str, torch.Tensor]:
    listed = network.module.state_dict()
    return {name: buffer for name, buffer in network.module.named_buffers() if name not in listed}
