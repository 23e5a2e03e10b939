"""Chooses which rows to buy, from the scores of a few small trainings.

This is Bayesian optimisation with an ask-and-tell loop. A selector asks for trials, is told their
scores, fits a surrogate to them, and optimises the surrogate to recommend a purchase. It never
trains a model itself, so nothing here imports Flower or torch.

Terms:
    stock: The rows that a seller offers.
    pilot: The part of its stock that a seller lends for trials.
    sample: A pilot that a seller keeps so small that the buyer gains little by its models.
    smallest order: The fewest rows on which a seller agrees to train (`Market.min_rows`).
    mixture: The paper's p. It has one share for each seller, and the shares sum to 1.
    even split: The mixture that gives every seller the same share.
    distance: The paper's W, or CombineWad. It is the Wasserstein distance from a mixture of the
        sellers' data to the buyer's data.
    purchase: A whole number of rows from each seller's stock. Their total is its budget, the
        paper's N. The federated training on those rows is the formal training.
    trial: A federated training on pilot rows, which stands in for a purchase.
    wave: The trials that are asked for together, and run together.
    strategy: The rule that aggregates the sellers' updates, such as FedAvg.
    effective size: 1 / sum(p_i^2 / n_i), where seller i has the share p_i and trains on n_i rows.
        It is the budget of a purchase, and it is less for a trial whose pilots run short. "Size"
        alone means this.
    score: The buyer's metric, such as an accuracy or a mean squared error.
    utility: A score after the link function. More utility is always better.
    surrogate: A model of the utility as a function of the mixture, the distance and the size.

Modules, in an order for reading:
    market, trial, purchase, link: The values that the other modules pass around.
    selector: The ask-and-tell interface, and the recommendation that it ends in.
    guarded, paper: The default selector, and the paper's Algorithms 1 and 2.
    surrogate, gaussian_process, estimators: The surrogates' interface, and each selector's model.
    anchor: Sets a surrogate's level by one honest score, and predicts the gain over the own model.
    sampled, forecast, foretold: The selector, the gain and the surrogate where pilots are samples.
    design, acquisition: The candidate mixtures, and the choice of those that get a trial.
    optimizer, ascent, mixtures: The way from a surrogate to a mixture, and on to whole rows.
    thrift: The cheaper purchase that is as good, up to noise.
    shapley: Each seller's contribution to the purchase.

Equation numbers are those of "Data Valuation and Selection in a Federated Model Marketplace". In
array shapes, `sellers` is the number of sellers and `n` is the number of mixtures or points.
Unless its comment derives it, a constant is a judgement, and the comment says what it trades off.
"""
