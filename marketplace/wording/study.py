"""What the platform says of a study."""

import numpy as np

from marketplace.errors import some
from marketplace.notes import Note, Sentence
from marketplace.wording import money

_STOCK = "Stock check: "
_WINDOW = "'data.bounds={{features:[BLACK,WHITE]}}'"
_WITHOUT_US = (
    " To use its file without fedmarket, apply '{}' from its schema as well as centre and scale."
)


def _roughly_checked(note: Note) -> str:
    units = "units that differ under 100-fold" if note.values["units"] else "other units"
    return (
        f"Under release={note.values['release']} the data is not checked for {units}, offsets, "
        "constant or nearly empty columns, codes for missing, wild cells, swapped labels, a column "
        "that gives the label away, copied rows or a poor stock. Each owner can check its own file "
        "with fedmarket inspect."
    )


def _money(note: Note, amount: float) -> str:
    return money(amount, note.values.get("currency"))


def _own_price(note: Note) -> str:
    own, listed = (_money(note, note.values[key]) for key in ("price", "listed"))
    return f"{some(note.parties)} sets its own price of {own} a row, in place of {listed}."


def _cheaper(note: Note) -> str:
    dear, cheap = (_money(note, cost) for cost in note.values["costs"])
    better, worse = note.values["scores"]
    return (
        f"A purchase for {dear} was not clearly better, with an expected score of {better} "
        f"against {worse}, so the cheaper one for {cheap} was chosen."
    )


def _judged_later(note: Note) -> str:
    start = f"{note.values['start']:g}"
    if note.values["days"]:
        start = str(np.datetime64(round(note.values["start"] * 1440), "m")).removesuffix("T00:00")
    return (
        f"Your rows from {start} on give every score. The models that they judge learn from no "
        "seller's rows of those dates, and the delivered model then learns from all."
    )


_ORDER: dict[str, Sentence] = {
    "no_budget": "No budget was given, so the purchase is sized at {rows:,} of {stock:,} rows.",
    "small_pilot": "{parties} lends a pilot of only {rows:,} rows, so the prediction is less sure.",
    "own_price": _own_price,
    "no_price": "No price is set for {parties}, so those rows count as free.",
    "mixture_adjusted": "The mixture was adjusted to meet the sellers' smallest orders.",
    "stray_bounds": "data.bounds names {columns}, which is no column in use.",
    "path_unread": "market={market} is simulated, so market.path was not read; see market=folder.",
}
_COLUMNS: dict[str, Sentence] = {
    "matched_by_position": "Arrays have no column names, so their features were matched to "
    "columns by position.",
    "column_lacking": "At {parties}, there is no column {columns}. Such a column counts as missing "
    "in all rows there.",
    "column_unsold": "At {parties}, the study leaves out {columns}, which no seller has.",
    "column_unwanted": "At {parties}, the study leaves out {columns}, which the buyer lacks.",
    "free_text": "The study reads {columns} as free text. data.categorical or data.ignore changes "
    "that.",
    "rare_categories": "The purchased model does not use {columns}, in which no value is common "
    "enough to be named.",
    "hidden_categories": "The purchased model does not use {columns}, in which no value stood out "
    "from the noise; data.labels and data.bounds leave more of epsilon for that.",
    "squashed": "The model reads {columns} on a logarithmic scale, because of heavy tails."
    + _WITHOUT_US.format("squashed"),
    "clipped": "The model holds {columns} within a limit, in case of wild cells."
    + _WITHOUT_US.format("clipped"),
    "shared_scale": "All features share one scale. If their units differ, give each in "
    "data.bounds.",
    "window": "In images that store {depth} of over 8 bits, {black:.7g} counts as black and "
    "{white:.7g} as white. " + _WINDOW + " sets that range.",
    "other_window": "The images of {parties} range from about {low:.7g} to {high:.7g}, unlike the "
    "others. They may have other units or another bit depth.",
}
_LABELS: dict[str, Sentence] = {
    "taken_as_quantities": "The labels were taken as quantities. data.task=classification changes "
    "that.",
    "taken_as_classes": "The labels were taken as classes. data.task=regression changes that.",
    "rare_targets": "A few labels lie far from the others. They are kept as real, since a column "
    "explains them or the other parties have such labels too.",
    "judged_later": _judged_later,
    "undated": "The rows of {parties} have no dates, so they cannot be kept from the days that "
    "judge a model. If they cover those days, the scores flatter the purchase.",
    "unweighted": "At {parties}, no column gives weights, so the rows there count alike.",
    "noisy_labels": "The labels were found under noise, which hides rare ones. List all in "
    "data.labels.",
    "unsold_labels": lambda note: (
        f"No seller has the buyer's labels {some(note.values['labels'])}, so no purchase can teach "
        "them."
    ),
    "foreign_labels": "None of the labels of {parties} is among the buyer's. If they mean the same "
    "classes, `fedmarket match` proposes a rule such as "
    "reading: {{recode: {{label: {{OLD: NEW}}}}}}",
    "few_known_labels": "Most rows of {parties} have none of the buyer's labels, and teach "
    "nothing. If they mean the same classes, give them the buyer's names with reading.recode; "
    "otherwise see exclude=.",
    "foreign_categories": "In column {columns}, no common value of {parties} is common at the "
    "buyer. If they mean the same, `fedmarket match` proposes a rule such as "
    "reading: {{recode: {{COLUMN: {{OLD: NEW}}}}}}",
    "matched_by_value": lambda note: (
        f"At {some(note.parties)}, some codes in {some(note.columns) or 'the label'} have other "
        "zeros than the buyer's, as 007 and 7 do, and are taken as the same."
    ),
}
_MODELS: dict[str, Sentence] = {
    "model_forbidden": "model=auto skipped {model}, since the rule 'models' of {parties} does not "
    "list it.",
    "model_uncovered": "model=auto skipped {model}, since {setting} does not cover its exact "
    "histograms.",
    "model_unfit": "model=auto skipped {model}: {reason}.",
    "trees_skip_text": "Trees do not read the free text in {columns}; model=auto would.",
    "trees_skip_settings": lambda note: (
        f"Trees are set by model.args, so {some(note.values['settings'])} had no effect."
    ),
    "frozen_differs": "The model's frozen weights differ at {parties}, so the platform's are sent "
    "in every round. Give all parties the same files and the same version of torch to avoid that.",
    "no_labels": "Without labels of your own there is no baseline, and so no verdict.",
    "too_few_own_rows": "A baseline and a verdict need {rows} labelled rows or more at the buyer.",
    "plain_baseline": "The baseline comes from linear models and forests. model={model} on your "
    "rows alone may do better than those, and the gain would then be smaller.",
}
_PRIVACY: dict[str, Sentence] = {
    "release_warning": "{text}",
    "exact_histograms": "Trees are grown from exact histograms, which epsilon does not cover.",
    "first_keys": "The policy of {parties} lists no 'peers', so the secure sum there trusts each "
    "other seller's key as it first came through the platform.",
    "unchecked": "Under privacy.epsilon the sellers' data is not checked for faults or cheating, "
    "and the classes, categories and scales are those of your file.",
    "checked_under_noise": "Under a guarantee only gross faults of the sellers' data show here, "
    "and no cheating does. Each seller's own machine has told its owner of any others.",
    "few_sellers": "Each seller adds its own noise, so the even split is among {parties} alone.",
    "weights_unused": "Under a guarantee each of the sellers' people counts alike. Your own "
    "weights hold in your blend and in every score.",
    "bought_alone": "All rows came from {parties}, so no secure sum hid its formal training.",
    "images_unchecked": "Under release={release} the data is not checked for swapped labels or "
    "cheating.",
    "roughly_checked": _roughly_checked,
}
_CHEATING: dict[str, Sentence] = {
    "no_checks": "The policy of {parties} allows no checks for copied rows or a poor stock.",
    "padded": _STOCK + "{share:.0%} of the rows of {parties} repeat others of its rows. You would "
    "pay for each copy, and learn nothing new from it.",
    "unlike_pilot": _STOCK + "the rest of the stock of {parties} is unlike its pilot, by far more "
    "than chance. A purchase may be worse than its trials; exclude= leaves it out.",
    "copies_buyer": _STOCK + "{parties} holds copies of about {share:.0%} of your own rows. A "
    "model that learns from them scores too well on your rows, so the scores here flatter it.",
    "twins": _STOCK + "{parties} hold many of the same rows. If you buy from more than one of "
    "them, you may pay twice for a row.",
}
_QUOTE: dict[str, Sentence] = {
    "extrapolates": "The prediction extrapolates far: the purchase is {times:.0f} times as large "
    "as the trials. A larger pilot would make it firmer.",
    "from_samples": "The prediction extrapolates far: the purchase is {times:.0f} times as large "
    "as the sellers' free samples.",
    "foretold": "You were sent only models of the sellers' free samples. The gain at full size was "
    "measured by {parties}, who each played your part with as few rows as you have.",
    "simulated_plays": "You were sent only statistics that are worth the sellers' free samples. "
    "The platform played your part on rows that it made up from the noisy statistics of {parties}.",
    "unlike_sellers": "Your labels do not clearly go with the free samples as those of {parties} "
    "do. They may be swapped, or your rows may be of another population, so the gain that those "
    "sellers found counts for little.",
    "unplayed": lambda note: (
        "The gain is projected from what the sellers' free samples add to your rows, since "
        + (
            "under a guarantee nothing is trained before a sale, and fewer than two sellers' "
            "statistics could stand in for that."
            if note.values["noisy"]
            else "fewer than two sellers could play your part with the others' models."
        )
    ),
    "offers_extrapolate": "Offers of over {rows:,} rows lie far beyond the trials, so their "
    "intervals are wide. A quote with that budget would be firmer.",
    "target_too_high": "A target of {target:g} cannot be called reachable, since a score on "
    "{rows:,.0f} of the buyer's rows is no evidence for more than {ceiling:.4g}. Lower the target.",
    "cheaper_chosen": _cheaper,
    "chosen_unblended": "With your own rows, no mixture did clearly better than an even split. So "
    "the budget went to the mixture whose purchased model is best on its own.",
    "diverged": "{count} of {trials} trials diverged. A lower training.lr may help.",
    "paper_selector": "selector=paper gives no interval, and can do worse than an even split.",
    "starts_from": "This study starts from the models that you bought in study {study}. They are "
    "part of your own model, so every gain is what new rows add.",
    "few_trials": "With trials={trials} the recommendation rests on little evidence.",
    "unscored": "The buyer's rows have no labels, so no score can be predicted or measured.",
    "lopsided": "Always answering with your most common class is right for {share:.0%} of your "
    "rows, so accuracy hides how well the rare ones are found. Use metric=roc_auc, "
    "average_precision, f1 or balanced_accuracy.",
}
_BELOW = (
    "The achieved {metric} of {achieved} is worse than the predicted interval, which ends at {end}."
)
_DELIVERY: dict[str, Sentence] = {
    "positive_class": "The {metric} takes '{label}' as the positive class.",
    "unlucky": _BELOW + " That may be the luck of the few rows that judged it.",
    "shortfall": _BELOW + " The sellers' stocks may be worse than the pilots that they lent.",
    "topped_up": lambda note: (
        f"The top-up added {note.values['rows']:,} rows"
        + ("" if note.values["cost"] is None else f" for {_money(note, note.values['cost'])}")
        + ". The rows and the cost above are the totals."
    ),
    "top_up_under_noise": "Under a guarantee rows bear only one training, so the added ones "
    "trained models of their own. That has more noise than one purchase of them all.",
    "refitted": "The models were finished again on {rows:,} rows of yours. The achieved score is "
    "from those, and the quote's figures are as they were.",
    "finished_anew": "The repair finished the models anew, on your present rows. The "
    "achieved score is from those, and the quote's figures are as they were.",
    "model_at_buyer": "The finished model stays with the buyer, in its state folder under "
    "studies/{study}. Give that folder to `fedmarket predict`.",
}
SENTENCES = _ORDER | _COLUMNS | _LABELS | _MODELS | _PRIVACY | _CHEATING | _QUOTE | _DELIVERY
SENTENCES["remark"] = "{text}"  # a note that was stored as its sentence alone
