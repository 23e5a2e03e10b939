"""Finds out whether all parties hold a model's frozen part, which then need not travel."""

from marketplace.errors import quoted
from marketplace.federation.dispatcher import Dispatcher
from marketplace.federation.messages import Agreement, Compare, Compared, Payload
from marketplace.federation.replies import read_body
from marketplace.learning.learners import agreed_learner, start_seed


def agree_on_frozen(dispatcher: Dispatcher, agreement: Agreement) -> tuple[Agreement, list[str]]:
    """The agreement, with the frozen part's digest if all hold that part, and any notes."""
    digest = agreed_learner(agreement).hold_frozen(start_seed(agreement))
    if digest is None:
        return agreement, []
    proposed = agreement.model_copy(update={"frozen": digest})
    request = Payload.of(Compare(agreement=proposed))
    replies = dispatcher.ask(dict.fromkeys(dispatcher.roster.everyone, request))
    others = [name for name, reply in replies.items() if not read_body(name, reply, Compared).same]
    if not others:
        return proposed, []
    return agreement, [
        f"The model's frozen weights differ at {quoted(others)}, so the platform's are sent in "
        "every round. Give all parties the same files and the same version of torch to avoid that."
    ]
