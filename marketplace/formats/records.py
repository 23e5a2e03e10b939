"""The formats of policies, catalogs, requests, sales and market.yaml."""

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
    4: only_adds_fields,  # `currency`
}
REQUEST = {
    1: only_adds_fields,  # `label`, `columns` and `by_owner`
    2: only_adds_fields,  # the purpose's `buying`, and `free_rows`
}
FACTS = {1: only_adds_fields}  # `currency`
SALE = {1: only_adds_fields}  # the signatures
