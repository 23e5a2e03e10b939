"""The built-in models, and the user's own."""

import inspect
import math

from torch import nn

from marketplace.config.settings import ModelSettings
from marketplace.errors import InputError, blamed
from marketplace.learning.learners.dense import dense_widths
from marketplace.plugins import load_class


def build(spec: ModelSettings, shape: tuple[int, ...], outputs: int) -> nn.Module:
    """A model from rows of `shape` (channels first, for images) to `outputs` numbers."""
    if spec.dense:  # `Dense` trains it, and its file is this module's state.
        return _dense(
            [math.prod(shape), *(spec.hidden or [] if spec.name == "mlp" else []), outputs]
        )
    if spec.target is not None:
        return _custom(spec.target, spec, shape, outputs)
    if len(shape) != 3:
        raise InputError(f"model={spec.name} needs images, not rows of shape {shape}; try mlp")
    return _cnn(shape, outputs) if spec.name == "cnn" else _resnet18(shape[0], outputs)


def _dense(widths: list[int]) -> nn.Sequential:
    layers: list[nn.Module] = [nn.Flatten()]
    for before, after in dense_widths(widths):
        layers += [nn.Linear(before, after), nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def _cnn(shape: tuple[int, ...], outputs: int) -> nn.Sequential:
    """The paper's network. Images under 16 pixels are padded to survive its two stages."""
    padding = 2 if min(shape[1:]) < 16 else 0
    sides = [((side + 2 * padding - 4) // 2 + 2 * padding - 4) // 2 for side in shape[1:]]
    if min(sides) < 1:
        raise InputError("model=cnn needs images of at least 4 by 4 pixels; try mlp")
    return nn.Sequential(
        nn.Conv2d(shape[0], 6, 5, padding=padding),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Conv2d(6, 16, 5, padding=padding),
        nn.MaxPool2d(2),
        nn.ReLU(),
        *_dense([16 * math.prod(sides), 120, 84, outputs]),
    )


def _resnet18(channels: int, outputs: int) -> nn.Module:
    from torchvision.models import resnet18

    model = resnet18(num_classes=outputs)
    if channels != 3:
        model.conv1 = nn.Conv2d(channels, 64, 7, stride=2, padding=3, bias=False)
    return model


def _custom(target: str, spec: ModelSettings, shape: tuple[int, ...], outputs: int) -> nn.Module:
    found = load_class(nn.Module, "model._target_", target)
    try:
        inspect.signature(found).bind(shape=shape, outputs=outputs, **spec.args)
    except TypeError as error:
        raise InputError(f"{target} must accept shape, outputs and model.args: {error}") from None
    with blamed(f"{target} cannot be built with shape={shape} and outputs={outputs}"):
        return found(shape=shape, outputs=outputs, **spec.args)
