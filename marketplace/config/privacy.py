"""The settings that `privacy.epsilon` and `privacy.secure_sum` rule out."""

from marketplace.config.settings import (
    FIXED_FEATURES,
    MOST_PRIVATE_ROUNDS,
    PRIVATE_ROUNDS,
    ModelSettings,
    Settings,
)
from marketplace.errors import InputError

PRIVATE_MODEL = ModelSettings(name="linear", args=FIXED_FEATURES)


def private_rounds(settings: Settings) -> int:
    return settings.training.rounds if "training.rounds" in settings.typed else PRIVATE_ROUNDS


def check_privacy(settings: Settings) -> None:
    if settings.guarantee is not None:
        _check_epsilon(settings)
    elif "privacy.delta" in settings.typed:
        raise InputError("privacy.delta goes with privacy.epsilon; give both")
    elif settings.privacy.secure_sum:
        if settings.strategy.target is not None:
            raise InputError(
                f"privacy.secure_sum hides the single updates that {settings.strategy.target} "
                "combines; choose a built-in strategy"
            )
        if settings.model.name != "auto" and settings.model.learner != "network":
            raise InputError(
                f"privacy.secure_sum covers the networks, and not model={settings.model.name}"
            )


def _check_epsilon(settings: Settings) -> None:
    if settings.model.name not in ("auto", "linear"):
        raise InputError(
            f"privacy.epsilon does not cover model={settings.model.name}; it covers model=linear, "
            "on a table's columns, on fixed features of images, or on features=encoder"
        )
    if "strategy.name" in settings.typed:
        raise InputError(
            f"privacy.epsilon trains by its own gradient descent, so strategy="
            f"{settings.strategy.name} does not apply; leave it out"
        )
    if settings.data.scaling == "none":
        raise InputError("privacy.epsilon clips scaled rows, so it cannot use data.scaling=none")
    if private_rounds(settings) > MOST_PRIVATE_ROUNDS:
        raise InputError(
            f"training.rounds is beyond the limit of {MOST_PRIVATE_ROUNDS:,} under privacy.epsilon"
        )
