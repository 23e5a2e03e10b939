"""Makes the model card. Nothing in it is sent to the platform."""

from collections import Counter
from pathlib import Path

import numpy as np

from buyer_client.figures import HeldOut, is_coded, levels_of
from buyer_client.importance import importance
from buyer_client.own_rows import Answers, OwnRows
from buyer_client.shelf import Shelf
from marketplace.card import Evaluation, Figure, Inputs, Provenance, Source, load_card
from marketplace.data.dataset import Dataset
from marketplace.data.table import TableData
from marketplace.design import Design
from marketplace.federation.messages import Agreement, Finished
from marketplace.party import study_folder
from marketplace.sales import read_sales
from marketplace.schema import Schema, fold
from marketplace.selection.surrogate import Z_90
from marketplace.tasks.survival import Survival

FEWEST_ROWS = 10  # behind a figure, unless the buyer's policy asks for more
_MOST_ROWS = 4_000  # that judge; more would add time and little precision
_CODED, _NUMERIC = 8, 4  # the most columns of each kind that make subgroups
_SEARCHED = 500  # columns, among which those are found


def provenance_of(state: Path, buyer: str, agreement: Agreement) -> Provenance:
    """From the buyer's own records of its purchases."""
    study, guarantee, sales = agreement.terms.study, agreement.terms.guarantee, read_sales(state)

    def sources(of: str | None, **training: object) -> list[Source]:
        rows = Counter[str]()
        for sale in sales:
            rows[sale.seller] += sale.rows * (sale.study == of)
        return [
            Source.model_validate({"study": of, "seller": name, "rows": count} | training)
            for name, count in sorted((+rows).items())
        ]

    own = sources(study, training="private" if guarantee else "exact", guarantee=guarantee)
    card = load_card(study_folder(state, agreement.earlier)) if agreement.earlier else None
    earlier = card.provenance.sources if card else sources(agreement.earlier, training="unknown")
    if own and guarantee is None:  # An exact study trains on the rows that are owned, too.
        earlier = [s.model_copy(update={"training": "exact", "guarantee": None}) for s in earlier]
    return Provenance(study=study, buyer=buyer, sources=own + earlier)


def inputs_of(layout: Schema) -> Inputs:
    dates = {name for names in layout.dates.values() for name in names}
    kinds = {
        own.name: "text" if own.text else "number" if own.numeric else "category"
        for own in layout.file_columns
    }
    encoders = [layout.head and layout.encoder, *(c.text.encoder for c in layout.columns if c.text)]
    return Inputs.model_validate(
        {
            "columns": kinds | dict.fromkeys(sorted(dates), "date"),
            "shape": [] if kinds else layout.shape,
            "encoders": sorted(set(filter(None, encoders))),
        }
    )


def evaluation(
    data: Dataset,
    rows: OwnRows,
    answers: Answers,
    models: Shelf,
    found: Finished,
    design: Design,
    least: int,
) -> Evaluation:
    """`found` has the scores and, for survival, the calibration that these `answers` gave."""
    assert found.achieved and found.context
    task, metric, score, held = rows.task, rows.metric, found.achieved, rows.held_out[:_MOST_ROWS]
    judge = HeldOut(rows.predictions(answers.outputs, held), rows.examples.split[held], least)
    positive = None
    if task.discrete and task.outputs == 2:
        positive = 1 if metric.positive is None else metric.positive
    matter = importance(rows, answers, models, least)
    low, high = np.clip(score.value + Z_90 * score.error * np.array([-1, 1]), *metric.bounds)
    subgroups = {
        name: judge.subgroups(metric, levels)
        for name, levels in _levels(data, rows, held, [*matter.columns] if matter else []).items()
    }
    return Evaluation(
        design=design,
        metric=rows.agreement.metric,
        score=Figure(value=score.value, low=low, high=high, rows=score.rows),
        own=found.own,
        constant=found.context.constant,
        least_rows=least,
        positive=None if positive is None else rows.examples.layout.labels[positive],
        calibration=[]
        if isinstance(task, Survival)
        else judge.calibration(answers.estimates[held], positive),
        survival=found.calibration,
        classes=judge.classes() if task.discrete else {},
        subgroups={name: own for name, own in subgroups.items() if any(g.score for g in own)},
        importance=matter,
    )


def _levels(
    data: Dataset, rows: OwnRows, held: np.ndarray, ranked: list[str]
) -> dict[str, dict[str, np.ndarray]]:
    """Columns of codes, and then of numbers. Of too many, those that matter most are taken."""
    if not isinstance(data, TableData):
        return {}
    layout, places = rows.examples.layout, {name: n for n, name in enumerate(ranked)}
    names = [c.name for c in layout.file_columns if not c.text and fold(c.name) in data.values]
    names.sort(key=lambda name: places.get(name, len(places)))
    cells = {name: data.column(name)[rows.positions[held]] for name in names[:_SEARCHED]}
    coded = [name for name in cells if is_coded(cells[name])]
    chosen = coded[:_CODED] + [name for name in cells if not is_coded(cells[name])][:_NUMERIC]
    return {name: levels_of(cells[name], data.spellings.get(name, {})) for name in chosen}
