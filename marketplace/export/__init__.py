"""A delivered model as one ONNX graph, from a file's columns to the answers. See docs/export.md.

Each file here says again, in ONNX's operators, what a part of `predict` does. `check` then holds
the whole against `predict`, so that a part which has changed there ends in a refusal.
"""

import json
from pathlib import Path

from marketplace.errors import InputError
from marketplace.export import arrays, blend
from marketplace.export.check import verify
from marketplace.export.graph import Graph, NotExportableError
from marketplace.export.sources import Sources
from marketplace.export.table import Table
from marketplace.export.tasks import link_of
from marketplace.files import write_whole
from marketplace.learning.delivered import Delivered, open_delivered
from marketplace.prediction.estimator import StudyClassifier

_MOST_BYTES = 2_000_000_000  # Protocol buffers end at 2 GiB.


def export_model(study: Path, output: Path) -> None:
    """Write a study's whole model as an ONNX file, which is as private as its blend."""
    _check_place(output)
    write_whole(output.resolve(), exported(open_delivered(study)))


def _check_place(output: Path) -> None:
    """No file of a study has this ending, so none can be overwritten."""
    if output.exists() and not output.is_file():
        fault = "is not a file; give a file's name, such as model.onnx"
    elif output.resolve().suffix.lower() != ".onnx":
        fault = "would hold an ONNX model; give a name that ends in .onnx, and is no link"
    elif not output.parent.is_dir():
        fault = "is in a folder that does not exist; make the folder first"
    else:
        return
    raise InputError(f"--output {output} {fault}")


def exported(model: Delivered) -> bytes:
    """The file's content, once it has answered as the model does."""
    graph, layout, link = Graph(), model.layout, link_of(model)
    sources = Sources(layout, model.card.reading) if layout.columns else None
    table = Table(graph, sources) if sources else None
    x = table.features() if table else arrays.features(graph, layout)
    exposures = table.numbers(layout.exposure) if table and layout.exposure else None
    link.answer(blend.outputs(x, model, link), exposures)
    if sum(len(constant.raw_data) for constant in graph.constants) > _MOST_BYTES:
        raise NotExportableError("a model of over 2 GB", "run the study with a smaller one")
    content = graph.model(_metadata(model, graph)).SerializeToString()
    verify(content, model, sources)
    return content


def _metadata(model: Delivered, graph: Graph) -> dict[str, str]:
    """Each value is JSON."""
    layout, reading = model.layout, model.card.reading
    categories: dict[str, list[str]] = {}
    names = [own.name for own in graph.inputs]
    for column in layout.columns:
        if column.categories is not None and (name := reading.in_file(column.name)) in names:
            categories.setdefault(name, []).extend(column.categories)
    found: dict[str, object] = {
        "task": layout.task,
        "label": reading.label_in_file,
        "columns": names,
        "categories": categories,
        "members": {m.name: m.weight for m in model.blend.members} if model.blend else {},
    }
    if layout.discrete:
        found["classes"] = StudyClassifier(model).classes_.tolist()
    if layout.kind == "images":
        found["black_and_white"] = layout.windows["floats"] if layout.windows else (0, 255)
    return {key: json.dumps(value, ensure_ascii=False) for key, value in found.items()}
