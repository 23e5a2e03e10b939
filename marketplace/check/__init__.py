"""The data check: what a party notices in its own columns, and what comparing the parties adds.

Both sides load these files, so they import no reader. docs/data.md gives the rules.

A finding is a `Note` with one of the codes below. It names the party, unless an owner checks its
own file, and the column. What has no name is told by a value instead: the number of a `feature`,
or the `part` "label" or "features".
"""

FINDINGS = frozenset(
    {
        "check.swap",  # the two `classes`, or none for the halves of a regression's targets
        "check.leak",
        "check.renamed",  # the seller's `unused` columns, and the likely ones to `rename`
        "check.codes",  # the codes to `recode`
        "check.sign",  # the rule to `convert` it by
        # A `factor`, or `quartiles` and `other_quartiles`, and the rule to `convert` it by.
        # Under noise it has none of them.
        "check.units",
        "check.apart",  # the same, where no rule explains it
        "check.code",  # the `value`, and the `rows` that hold it
        "check.wild",  # the `rows`
        "check.constant",  # the `value`, which is None for a category
        "check.empty",  # how many are `missing` of the `rows`
    }
)
