"""A seller's own rows, scored by eq. 5 and ranked for sale. Both stay on its machine."""

import csv
import io

import numpy as np

from marketplace.data.images import ImageData
from marketplace.errors import RefusalError
from marketplace.federation.messages import Arrays, ReleaseRequest
from marketplace.federation.profile import Terms
from marketplace.files import write_whole
from marketplace.party.worker import Worker
from marketplace.privacy.releases import get_release
from marketplace.seeds import generator
from seller_client.design import selling_order
from seller_client.sampler import ranking_key


def appraise(seller: Worker, release: ReleaseRequest, arrays: Arrays) -> None:
    """Write the rows' scores, and keep the ranking for a purchase of the best.

    The ranking follows the `demand` for the released points if that came, else their `gradients`.
    """
    terms, owner, mode = release.terms, seller.owner, get_release(release.terms.release)
    rows = mode.covered(owner, seller.pilot(terms))
    measure, points = mode.summary(owner, release, rows)
    gradients = np.append(arrays["gradients"], np.nan)[points]
    order = np.argsort(gradients, kind="stable")
    _write_scores(seller, terms, rows[order], gradients[order])
    if (demand := arrays.get("demand")) is not None:
        if demand.shape != measure.mass.shape or not (np.isfinite(demand) & (demand >= 0)).all():
            raise RefusalError("the request's 'demand' does not fit its release")
        order = selling_order(
            np.append(demand, 1.0)[points],  # A row without a point is wanted as much as any.
            lambda positions: owner.features(rows[positions], release.layout),
            generator(terms.seed, "selling order"),
        )
    ranking = rows[order].astype(np.int64).tobytes()
    seller.ledger.keep(ranking_key(seller.data, terms.study), ranking)


def _write_scores(seller: Worker, terms: Terms, rows: np.ndarray, gradients: np.ndarray) -> None:
    """The rows come with the best first, and row_scores.csv has the worst first."""
    data, text = seller.data, io.StringIO()
    table = csv.writer(text)
    table.writerow(["row", "gradient"])
    for row, gradient in zip(rows[::-1], gradients[::-1], strict=True):
        if not np.isnan(gradient):
            name = f"./{data.files[row]}" if isinstance(data, ImageData) else data.positions[row]
            table.writerow([name, f"{gradient:.6g}"])
    write_whole(seller.folder(terms) / "row_scores.csv", text.getvalue())
