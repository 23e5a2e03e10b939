"""The data check of one file, for its owner."""

from typing import TYPE_CHECKING

from marketplace.check.columns import own_findings
from marketplace.check.survey import Survey
from marketplace.federation.profile import Question, alike
from marketplace.notes import Note

if TYPE_CHECKING:
    from marketplace.data.dataset import Dataset

_LEAST = 5  # rows that must share a value for it to count as a code or a constant


def own_check(data: "Dataset") -> list[Note]:
    if data.kind == "images":
        return []
    labelled = data.labels is not None
    quantities = data.labels is not None and data.labels.kind not in ("text", "classes")
    dated = getattr(data, "date_columns", [])
    numeric = [name for name, kind in data.columns.items() if kind is not False]
    texts = [name for name, kind in data.columns.items() if kind is False and name not in dated]
    sketched = "rows" if alike(data.kind, data.shape) else "columns"
    asked = Question(
        task="regression" if quantities else "classification",
        labels=labelled and not quantities,
        categories=[name for name in texts if name not in data.free_text],
        moments="none",
        columns=numeric,
        target=quantities,
        sketches=sketched if numeric or not data.columns else None,
    )
    rows = data.order("")
    return list(own_findings(asked, Survey(data, rows, asked, _LEAST, 0).profile(rows)))
