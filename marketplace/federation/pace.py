"""Finds who holds a study up, and adds that to the reports of its progress."""

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence

from marketplace.errors import quoted
from marketplace.events import Event, Watcher
from marketplace.wording import duration

_LATE = 10  # seconds in one exchange, after which those who have not answered are named
_NAMED = 3  # parties at most
_REPLIES = 3  # that a party must have given in a stage, before it is compared with the others
_TIMES, _SECONDS = 2.0, 0.1  # A slow party's replies take this much longer than is typical.


class Pace:
    def __init__(self, watch: Watcher) -> None:
        self._watch, self._said = watch, 0
        self._stage: Event | None = None
        self._took: defaultdict[str, list[float]] = defaultdict(list)

    def report(self, event: Event) -> None:
        if event.total:
            if self._stage is None or self._stage.text != event.text:
                self._took.clear()
            self._stage = event = event.model_copy(update={"slow": self._slowest()})
        self._watch(event)

    def waiting(self, parties: Sequence[str], seconds: float) -> None:
        """Say once a second who keeps a long exchange from ending."""
        if self._stage is not None and seconds >= _LATE and int(seconds) != self._said:
            self._said = int(seconds)
            more = f" and {len(parties) - _NAMED} more" if len(parties) > _NAMED else ""
            slow = f"waited {duration(seconds)} for {quoted(parties[:_NAMED])}{more}"
            self._watch(self._stage.model_copy(update={"slow": slow}))

    def answered(self, seconds: Mapping[str, float]) -> None:
        """Note how long each party took in an exchange that is over."""
        if len(seconds) > 1:
            for party, took in seconds.items():
                self._took[party].append(took)
        if self._said and self._stage is not None:
            self._said = 0
            self.report(self._stage)

    def _slowest(self) -> str:
        """Medians are compared, so that one lost request does not brand a party."""
        known = {p: took for p, took in self._took.items() if len(took) >= _REPLIES}
        usual = {party: statistics.median(took[-20:]) for party, took in known.items()}
        if len(usual) < 2:
            return ""
        party = max(usual, key=usual.__getitem__)
        own = usual.pop(party)
        others = statistics.median(usual.values())
        if own < max(_TIMES * others, others + _SECONDS):
            return ""
        return f"'{party}' is slow: {duration(own)} a reply, against {duration(others)}"
