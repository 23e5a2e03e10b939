"""Federated training: one `loop`, and the algorithms that it runs."""
