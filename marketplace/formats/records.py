"""The formats of policies, catalogs, requests and sales, and of a model's and a blend's card."""

from marketplace.formats import only_adds_fields

POLICY = {
    1: only_adds_fields,  # `min_bin`, the seller's terms, `checks`, `require_epsilon` and `peers`
    2: only_adds_fields,  # for reading: `group`, `time`, `event`, `exposure` and `weight`
    # `trusted`, `min_update`, `secure_sum` and `share_noise`. An older kit thereby trusts nobody.
    3: only_adds_fields,
    4: only_adds_fields,  # `free_rows` and `unpriced`, with which an older kit guards its stock too
    5: only_adds_fields,  # for reading: `numeric`, `date_order`, `rename`, `recode` and `convert`
}
CATALOG = {
    1: only_adds_fields,  # `secure_sum`, `exact`, `epsilon` and `rows_left`
    2: only_adds_fields,  # `free_rows` and `owned`
    3: only_adds_fields,  # `dictionary`
}
REQUEST = {
    1: only_adds_fields,  # `label`, `columns` and `by_owner`
    2: only_adds_fields,  # the purpose's `buying`, and `free_rows`
}
SALE = {1: only_adds_fields}  # the signatures
MODEL = {
    # `blended`, and fixed features. In the schema: free text, squashed and clipped columns, limits,
    # windows and an encoder's digest. For reading: `missing`, `encoding` and `text`.
    1: only_adds_fields,
    # Counts and survival. In the schema: `rare_targets`, `baseline`, `exposure`, `weighted` and
    # `dates`. For reading, the same as in a policy.
    2: only_adds_fields,
    3: only_adds_fields,  # for reading, the same as in a policy, and `conventions`
}
BLEND = {
    1: lambda card: card | {"texts": []},
    2: lambda card: card | {"calibration": []},
    3: lambda card: card | {"parts": {}},
}
