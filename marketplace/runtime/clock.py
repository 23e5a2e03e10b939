"""Tells a party when its clock is so far off that the SuperLink would refuse its node.

A SuperNode signs each call with its time. When that is refused, it exits without saying why.
"""

import logging
import time

import httpx
from flwr.common.constant import SYSTEM_TIME_TOLERANCE, TIMESTAMP_TOLERANCE

from marketplace.federation.stream.wire import CLOCK
from marketplace.party.stream import dial
from marketplace.runtime.kits import Kit, loopback_hosts
from marketplace.runtime.proxies import bypassing
from marketplace.wording import duration

log = logging.getLogger("fedmarket")

_AHEAD, _BEHIND = SYSTEM_TIME_TOLERANCE, TIMESTAMP_TOLERANCE + SYSTEM_TIME_TOLERANCE


class ClockCheck:
    """Calling it says whether the node may start. Each fault is logged once."""

    def __init__(self, kit: Kit, role: str) -> None:
        self._address, self._authority = kit.identity(role).address, kit.config / "ca.crt"
        self._refused = self._unreachable = False

    def __call__(self) -> bool:
        fault = self._fault()
        if fault and not self._refused:
            log.error("error: %s. Set the clock, as NTP does; the node then joins by itself", fault)
        if self._refused and not fault:
            log.warning("The clock no longer holds the node back")
        self._refused = bool(fault)
        return not fault

    def _fault(self) -> str:
        try:
            with bypassing(*loopback_hosts(self._address)):
                client = dial(self._address, str(self._authority))
            with client:
                before, answer, after = time.time(), client.get(CLOCK), time.time()
            theirs = float(answer.raise_for_status().text)
        except (httpx.HTTPStatusError, ValueError):
            return ""  # Whoever answered does not tell the time, so Flower is left to judge.
        except (httpx.HTTPError, OSError) as error:
            return self._unanswered(str(error))
        if before - theirs >= _AHEAD:
            gap, allowed = f"{duration(before - theirs)} ahead of", _AHEAD
        elif theirs - after >= _BEHIND:
            gap, allowed = f"{duration(theirs - after)} behind", _BEHIND
        else:
            return ""
        return f"this machine's clock is {gap} the platform's, and Flower allows {allowed} s"

    def _unanswered(self, reason: str) -> str:
        if "certificate is not yet valid" in reason or "certificate has expired" in reason:
            today = time.strftime("%Y-%m-%d", time.gmtime(time.time()))
            return f"by this machine's clock it is {today}, outside the dates of the certificates"
        if not self._unreachable:
            self._unreachable = True
            log.warning("The platform at %s does not answer yet: %s", self._address, reason)
        return ""
