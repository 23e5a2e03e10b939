"""Every request that a party answers."""

from typing import Annotated

from pydantic import Field

from marketplace.federation import messages, private, profile

Request = Annotated[
    messages.Browse
    | messages.Define
    | messages.Hello
    | profile.Describe
    | messages.ReleaseRequest
    | messages.Compare
    | messages.Train
    | messages.Sum
    | messages.Evaluate
    | messages.Assess
    | messages.Play
    | messages.Finish
    | messages.Appraise
    | messages.Sign
    | messages.Settle
    | private.Inquire
    | private.Summarise
    | private.Gradient
    | private.LeafSums,
    Field(discriminator="kind"),
]
