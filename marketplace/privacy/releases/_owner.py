"""All that a release may use of a party. `marketplace.party` has the classes behind it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from marketplace.federation.messages import ReleaseRequest
from marketplace.schema import Schema

if TYPE_CHECKING:
    from marketplace.data.dataset import Dataset


class Policy(Protocol):
    @property
    def min_group(self) -> int: ...


class Ledger(Protocol):
    def transaction(self) -> AbstractContextManager[None]: ...

    def recall(self, key: str) -> bytes | None: ...

    def keep(self, key: str, content: bytes) -> None: ...

    def once(self, key: str, make: Callable[[], bytes]) -> bytes: ...

    def redeem(self, unused: str) -> bool: ...


class Owner(Protocol):
    @property
    def data(self) -> "Dataset": ...

    @property
    def offered(self) -> np.ndarray: ...

    @property
    def policy(self) -> Policy: ...

    @property
    def ledger(self) -> Ledger: ...

    def features(self, rows: np.ndarray, layout: Schema) -> np.ndarray: ...

    def labels(self, rows: np.ndarray, request: ReleaseRequest) -> np.ndarray | None: ...

    def class_names(self) -> list[str]: ...

    def key(self, kind: str, *parts: Any) -> str: ...

    def charge(
        self, study: str, epsilon: float, delta: float, unused: str | None = None
    ) -> None: ...
