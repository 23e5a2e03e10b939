"""What becomes of each kind of request at a seller under a guarantee.

The seller's worker answers only the kinds that are not "off" here, so a new kind is off until it
is listed. The page for a privacy officer shows this table.
"""

from typing import Literal, NamedTuple


class Coverage(NamedTuple):
    treatment: Literal["noisy", "public", "off"]
    content: str  # of the reply


COVERAGE = {
    "browse": Coverage(
        "public",
        "The number and shape of the rows, column names, the terms, what is for sale, and any "
        "dictionary that the owner has published",
    ),
    "hello": Coverage(
        "public",
        "The same, with the number of people, the columns' kinds as they are fixed, and a keyed "
        "hash that shows whether the file has changed",
    ),
    "names": Coverage("noisy", "Common labels and categories, and shares of missing or odd cells"),
    "statistics": Coverage("noisy", "Each class's sum and count, and sums of products of features"),
    "gradient": Coverage("noisy", "The sum of the bought rows' clipped gradients"),
    "leaves": Coverage("noisy", "Counts of the bought rows, and their sums in a tree's leaves"),
    "sign": Coverage("public", "Its signature of a sale"),
    "settle": Coverage("public", "An empty receipt for the statement"),
    "describe": Coverage("off", "Exact labels, categories, scales and summaries of columns"),
    "release": Coverage("off", "Points for the distance, and the checks against cheating"),
    "appraise": Coverage("off", "An empty receipt for the scores of its own rows"),
    "compare": Coverage("off", "Whether it holds a model's frozen weights"),
    "train": Coverage("off", "Exact model updates and losses"),
    "sums": Coverage("off", "Exact histograms for trees"),
    "play": Coverage("off", "Exact scores of other sellers' models on its rows"),
    "define": Coverage("off", "A dictionary, which a buyer sends"),
    **dict.fromkeys(
        ["evaluate", "assess", "finish"], Coverage("off", "Scores, which a buyer sends")
    ),
}


def is_covered(kind: str) -> bool:
    return kind in COVERAGE and COVERAGE[kind].treatment != "off"
