"""What sellers and the buyer share: policy, ledger, releases, the worker and its relay."""

from pathlib import Path

SOCKET_VARIABLE = "FEDMARKET_SOCKET"  # tells the relay where its worker listens
ADDRESS_VARIABLE = "FEDMARKET_ADDRESS"  # and the platform's address, as the kit gives it
AUTHORITY_VARIABLE = "FEDMARKET_AUTHORITY"  # and the certificate that the platform's is signed with
CHECK_FILE = "check.txt"  # in a study's folder, if a seller's file is unlike the buyer's


def study_folder(state: Path, study: str) -> Path:
    """Where an owner finds what a study gave it."""
    return state / "studies" / study
