"""A study on the platform. It never opens a party's data. Start reading at `pipeline`.

`marketplace.selection` defines stock, pilot, mixture, trial, wave and purchase. Further terms:
    plan: Every decision of the study, made once. Its agreement is what the parties are told.
    regime: All that differs under `privacy.epsilon`. `marketplace.party.regime` is a party's side.
    release: The weighted points that a party sends in place of its rows, to measure distances.
    layout: The `Schema` that turns every party's rows into the same features. Its outline is
        what follows from the headers alone.
    part: The agreement for one kind of model. A table's study has a network and trees.
    selecting and held-out rows: The two halves of a labelled buyer's rows. Only the first scores
        trials.
    own model: The best model from the buyer's rows alone. Its score is the baseline.
    blend: What the buyer's side makes of the purchased models and its own. It is what is delivered.
    rehearsal: One more trial of the favoured purchase, judged on rows that did not choose it.
    gain: How much better the rehearsal's blend scores than the own model. The verdict rests on it.
    offer: A purchase with its cost and its predicted score. A quote recommends one, and lists more.
    revision: The number of the quote, which rises when a lost seller makes a new one necessary.
"""
