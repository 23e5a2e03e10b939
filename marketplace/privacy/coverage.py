"""What becomes of each kind of request at a seller under `privacy.epsilon`.

The seller's worker answers only the kinds that are not "off" here, so a new kind is off until it
is listed. The page for a privacy officer shows this table.
"""

from typing import Literal, NamedTuple


class Coverage(NamedTuple):
    treatment: Literal["noisy", "public", "off"]
    content: str  # of the reply


COVERAGE = {
    "browse": Coverage("public", "The number and shape of the rows, column names, and the terms"),
    "hello": Coverage(
        "public",
        "The same, with the kinds of the columns, labels and images, and a keyed hash that shows "
        "whether the file has changed",
    ),
    "statistics": Coverage("noisy", "Each class's sum and count, and sums of products of features"),
    "gradient": Coverage("noisy", "The sum of the bought rows' clipped gradients"),
    "settle": Coverage("public", "An empty receipt for the statement"),
    "describe": Coverage("off", "Labels, categories, scales and the summaries for the data check"),
    "release": Coverage("off", "Points for the distance, and the checks against cheating"),
    "appraise": Coverage("off", "A receipt for the scores of single rows"),
    "compare": Coverage("off", "Whether it holds a model's frozen weights"),
    "train": Coverage("off", "Exact model updates and losses"),
    "sums": Coverage("off", "Exact histograms for trees"),
    **dict.fromkeys(
        ["evaluate", "assess", "finish"], Coverage("off", "Scores, which a buyer sends")
    ),
}


def is_covered(kind: str) -> bool:
    return kind in COVERAGE and COVERAGE[kind].treatment != "off"
