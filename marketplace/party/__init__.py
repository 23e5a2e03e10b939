"""What sellers and the buyer share: policy, ledger, releases, the worker and its relay."""

SOCKET_VARIABLE = "FEDMARKET_SOCKET"  # tells the relay where its worker listens
