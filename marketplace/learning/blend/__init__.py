"""The blend in which the buyer's side finishes a model on its own rows. See docs/method.md.

A *smoother* fits any targets on the buyer's rows by a linear readout of fixed features. Fitted to
the labels it is one of the buyer's *own* models. Fitted to a *purchased* model's errors, and added
to that model, it *adapts* the model to the buyer. The blend is a weighted mean of all three kinds.

Everything works on a task's *estimates* and *targets*, which `marketplace.tasks` describes.
"""
