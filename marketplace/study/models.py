"""Which models a study trains, and whether the buyer's rows finish them. Each comes with notes."""

from marketplace.config.settings import ModelSettings, Settings
from marketplace.errors import InputError, quoted
from marketplace.federation.messages import Header
from marketplace.learning.learners import get_learner
from marketplace.privacy.releases import release_class
from marketplace.schema import Schema

_FEWEST_OWN_ROWS = 19  # The larger half then has two rows for each fold.


def allowed_models(
    settings: Settings, headers: dict[str, Header], layout: Schema, labelled: bool
) -> tuple[list[ModelSettings], list[str]]:
    """What `model=auto` comes to in this market. A model that the user named stays."""
    wanted = settings.model.candidates
    if len(wanted) == 1:
        return wanted, _unread(wanted[0], layout)
    skipped = {}
    hashed = any(column.text and not column.text.encoder for column in layout.columns)
    if hashed and "model.hidden" not in settings.typed:
        # A hidden layer on hashed words would be most of the study's traffic, for little.
        wanted = [wanted[0].model_copy(update={"hidden": []}), *wanted[1:]]
    for model in wanted if layout.kind == "table" else wanted[:1]:
        owners = [name for name, header in headers.items() if model.name in header.forbids]
        skipped[model.name] = owners and f"the rule 'models' of {quoted(owners)} does not list it"
    if skipped.get("trees") == [] and release_class(settings.release.name).private:
        skipped["trees"] = f"release={settings.release.name} does not cover its exact histograms"
    if skipped.get("trees") == [] and settings.privacy.secure_sum:
        skipped["trees"] = "privacy.secure_sum does not cover its histograms"
    models = [model for model in wanted if skipped.get(model.name) == []]
    notes = [f"model=auto skipped {name}, since {why}." for name, why in skipped.items() if why]
    if not models:
        raise InputError(f"{' '.join(notes)} Choose another model=, or ask for another policy")
    return models if labelled else models[:1], notes  # Without labels, none can be preferred.


def _unread(model: ModelSettings, layout: Schema) -> list[str]:
    texts = [column.name for column in layout.columns if column.text]
    if model.name != "trees" or not texts:
        return []
    return [f"Trees do not read the free text in {quoted(texts)}; model=auto would."]


def fitting_models(
    models: list[ModelSettings], layout: Schema
) -> tuple[list[ModelSettings], list[str]]:
    """Those that can be built for the whole schema, with its categories and classes."""
    kept, notes = [], []
    for model in models:
        try:
            get_learner(model)(model, layout)
        except InputError as error:
            notes.append(f"model=auto skipped {model.name}: {error}.")
        else:
            kept.append(model)
    return kept, notes


def uses_own_rows(settings: Settings, buyer: Header) -> tuple[bool, list[str]]:
    if not settings.own_rows:
        return False, []
    if buyer.labels == "none":
        return False, ["Without labels of your own there is no baseline, and so no verdict."]
    if 2 * buyer.stock < _FEWEST_OWN_ROWS:  # It offers half of its rows.
        needs = f"{_FEWEST_OWN_ROWS} labelled rows or more at the buyer"
        if settings.worth is not None:
            raise InputError(f"worth= needs {needs}; give budget= or spend= instead")
        return False, [f"A baseline and a verdict need {needs}."]
    if settings.model.dense or settings.model.learner != "network":
        return True, []
    return True, [
        f"The baseline comes from linear models and forests. model={settings.model.name} on your "
        "rows alone may do better than those, and the gain would then be smaller."
    ]
