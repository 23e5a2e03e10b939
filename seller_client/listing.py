"""A seller's entry in the catalog."""

from marketplace.dictionary import Dictionary
from marketplace.federation.messages import Listing
from marketplace.party.account import largest_epsilon, rows_for_sale
from marketplace.party.owner import Owner
from marketplace.privacy.guarantee import precision_of


def listing(owner: Owner, buyer: str, dictionary: Dictionary | None = None) -> Listing:
    policy, data = owner.policy, owner.data
    policy.check_buyer(buyer)
    exact = "unasked" if policy.open else "trusted" if policy.trusts(buyer) else "approval"
    epsilon, left = policy.max_epsilon, len(owner.offered) * bool(policy.max_epsilon)
    if owner.ledger.worst():
        epsilon = largest_epsilon(owner.register, policy)
        left = rows_for_sale(owner.register, precision_of(epsilon)) if epsilon else 0
    return Listing(
        rows=len(owner.offered),
        kind=data.kind,
        shape=() if data.resizable else data.shape,
        columns=list(data.columns),
        exact="never" if policy.require_epsilon else exact,
        epsilon=epsilon,
        rows_left=left,
        dictionary=dictionary,
        free_rows=policy.sample_rows,
        owned=owner.holdings.paid(buyer),
        **policy.model_dump(include=set(Listing.model_fields) - {"free_rows"}),
    )
