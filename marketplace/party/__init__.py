"""What sellers and the buyer share: policy, ledger, releases, the worker and its relay."""

SOCKET_VARIABLE = "FEDMARKET_SOCKET"  # tells the relay where its worker listens
ADDRESS_VARIABLE = "FEDMARKET_ADDRESS"  # and the platform's address, as the kit gives it
AUTHORITY_VARIABLE = "FEDMARKET_AUTHORITY"  # and the certificate that the platform's is signed with
