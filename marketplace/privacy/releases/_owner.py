"""All that a release may use of a party. `marketplace.party` has the classes behind it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from marketplace.federation.messages import ReleaseRequest
from marketplace.federation.profile import Terms
from marketplace.privacy.mechanisms import Lot, Noise
from marketplace.schema import Schema

if TYPE_CHECKING:
    from marketplace.data.dataset import Dataset


class Policy(Protocol):
    @property
    def min_group(self) -> int: ...

    @property
    def fewest_alike(self) -> int: ...


class Ledger(Protocol):
    def transaction(self) -> AbstractContextManager[None]: ...

    def recall(self, key: str) -> bytes | None: ...

    def keep(self, key: str, content: bytes) -> None: ...

    def once(self, key: str, make: Callable[[], bytes]) -> bytes: ...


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

    def noisy(
        self,
        terms: Terms,
        key: str,
        share: float,
        most: int,
        make: Callable[[Lot, Noise], bytes],
    ) -> bytes: ...
