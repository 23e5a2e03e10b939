"""A seller's own rows, ranked by calibrated gradient (eq. 5). They stay on its machine."""

import csv
import io

import numpy as np

from marketplace.data.images import ImageData
from marketplace.federation.messages import Terms
from marketplace.files import write_whole
from marketplace.party.worker import Worker
from seller_client.sampler import ranking_key


def keep_scores(seller: Worker, terms: Terms, rows: np.ndarray, gradients: np.ndarray) -> None:
    """Write row_scores.csv, worst row first, and keep the ranking for a purchase of the best."""
    data, order = seller.data, np.argsort(gradients, kind="stable")
    ranking = rows[order].astype(np.int64).tobytes()
    seller.ledger.keep(ranking_key(data, terms.study), ranking)
    text = io.StringIO()
    table = csv.writer(text)
    table.writerow(["row", "gradient"])
    for number in order[::-1]:
        if not np.isnan(gradients[number]):
            row = rows[number]
            name = f"./{data.files[row]}" if isinstance(data, ImageData) else data.positions[row]
            table.writerow([name, f"{gradients[number]:.6g}"])
    write_whole(seller.folder(terms) / "row_scores.csv", text.getvalue())
