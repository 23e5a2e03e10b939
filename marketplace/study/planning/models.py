"""Which models a study trains, and whether the buyer's rows finish them. Each comes with notes."""

from collections.abc import Iterator

from marketplace.config.settings import ModelSettings, Settings
from marketplace.errors import InputError
from marketplace.federation.dispatcher import Dispatcher
from marketplace.federation.messages import Agreement, Compare, Compared, Header, Payload
from marketplace.federation.replies import read_body
from marketplace.learning.learners import agreed_learner, get_learner, start_seed
from marketplace.notes import Note, note
from marketplace.plugins import load_class
from marketplace.schema import Schema
from marketplace.study.plan import Training
from marketplace.study.regime import Regime
from marketplace.study.training.averaging import own_strategy
from marketplace.wording.notes import worded

FEWEST_OWN_ROWS = 19  # The larger half then has two rows for each fold.


def allowed_models(
    wanted: ModelSettings, regime: Regime, headers: dict[str, Header], layout: Schema
) -> tuple[list[ModelSettings], list[Note]]:
    """What `model=auto` comes to in this market. A model that the user named stays."""
    if wanted.name != "auto":
        return [regime.model(wanted)], []
    if wanted.hidden is None:
        # A hidden layer on hashed words would be most of the study's traffic, for little.
        hashed = any(column.text and not column.text.encoder for column in layout.columns)
        wanted = wanted.model_copy(update={"hidden": [] if hashed else regime.usual_hidden(layout)})
    models, notes = list[ModelSettings](), []
    for model in wanted.candidates if layout.kind == "table" else wanted.candidates[:1]:
        if owners := [name for name, header in headers.items() if model.name in header.forbids]:
            notes.append(note("model_forbidden", owners, model=model.name))
        elif setting := regime.uncovered(model):
            notes.append(note("model_uncovered", model=model.name, setting=setting))
        else:
            models += [regime.model(model, after=models), *regime.companions(model, layout)]
    if not models:
        reasons = " ".join(worded(notes))
        raise InputError(f"{reasons} Choose another model=, or ask for another policy")
    labelled = next(iter(headers.values())).labels != "none"
    return models if labelled else models[:1], notes  # Without labels, none can be preferred.


def check_early(model: ModelSettings, training: Training, outline: Schema) -> None:
    """Find a model or a strategy that cannot be built, before anything is released."""
    if model.target is None:
        get_learner(model)(model, outline.model_copy(update={"labels": ["0", "1"]}))
    else:  # A user's class may fit only the true numbers of features and classes.
        load_class(object, "model._target_", model.target)
    if training.strategy.target is not None:
        own_strategy(training.strategy.target, training.strategy.args)


def with_models(
    agreement: Agreement,
    others: list[ModelSettings],
    settings: Settings,
    buyer: Header,
    dispatcher: Dispatcher,
) -> tuple[Agreement, list[Note]]:
    """Complete an agreement that has the whole schema, and the first model alone."""
    first, layout, fitting = agreement.model, agreement.layout, []
    get_learner(first)(first, layout)
    notes = get_learner(first).check(agreement, scaling_chosen=settings.data.scaling != "auto")
    for model in others:
        try:
            get_learner(model)(model, layout)
        except InputError as error:
            notes.append(note("model_unfit", model=model.name, reason=str(error)))
        else:
            fitting.append(model)
    own_rows, no_baseline = _uses_own_rows(settings, buyer)
    agreement = agreement.model_copy(update={"others": fitting, "own_rows": own_rows})
    notes += [*no_baseline, *_unread(settings, layout)]
    if settings.training.send_frozen:
        return agreement, notes
    agreement, differences = _with_frozen(agreement, dispatcher)
    return agreement, notes + differences


def _unread(settings: Settings, layout: Schema) -> Iterator[Note]:
    """The columns and settings that trees pass over."""
    if settings.model.name != "trees":
        return
    if texts := [column.name for column in layout.columns if column.text]:
        yield note("trees_skip_text", columns=texts)
    if idle := [key for key in settings.typed if key.startswith(("training.", "strategy."))]:
        yield note("trees_skip_settings", settings=idle)


def _uses_own_rows(settings: Settings, buyer: Header) -> tuple[bool, list[Note]]:
    if not settings.own_rows:
        return False, []
    if buyer.labels == "none":
        return False, [note("no_labels")]
    if 2 * buyer.stock < FEWEST_OWN_ROWS:  # It offers half of its rows.
        if settings.worth is not None:
            raise InputError(
                f"worth= needs {FEWEST_OWN_ROWS} labelled rows or more at the buyer; "
                "give budget= or spend= instead"
            )
        return False, [note("too_few_own_rows", rows=FEWEST_OWN_ROWS)]
    if settings.model.dense or settings.model.learner != "network":
        return True, []
    return True, [note("plain_baseline", model=settings.model.name)]


def _with_frozen(agreement: Agreement, dispatcher: Dispatcher) -> tuple[Agreement, list[Note]]:
    """If all parties hold the same frozen part of the model, it need not travel."""
    digest = agreed_learner(agreement).hold_frozen(start_seed(agreement))
    if digest is None:
        return agreement, []
    proposed = agreement.model_copy(update={"frozen": digest})
    request = Payload.of(Compare(agreement=proposed))
    replies = dispatcher.ask(dict.fromkeys(dispatcher.roster.everyone, request))
    others = [name for name, reply in replies.items() if not read_body(name, reply, Compared).same]
    return (agreement, [note("frozen_differs", others)]) if others else (proposed, [])
