"""What sellers and the buyer share: policy, ledger, releases, the worker and its relay."""
