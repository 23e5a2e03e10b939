# One table, dealt by the column `by`. The rows with the value `buyer` are the buyer's.
name: table
path: null
by: null
buyer: null
rows: null        # the most rows of each seller; all otherwise
buyer_rows: null  # the buyer's rows; all otherwise
buyer_labelled: true
seed: null
