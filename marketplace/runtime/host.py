"""A further process that holds some sellers' workers, so that one machine's cores share a round.

Threads would not do, since a round is many small steps that each hold Python's lock. Each way, a
line of JSON is followed by as many envelopes as it names.
"""

import json
import logging
import logging.handlers
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import IO, TYPE_CHECKING, Any

from marketplace.errors import MarketError, error_of, storage_error
from marketplace.machine import cores, spare_memory_work
from marketplace.runtime.workers import WorkerSpec

if TYPE_CHECKING:
    from marketplace.study.request import StudyRequest

_MOST_PROCESSES = 4  # Each takes some 250 MB, and the platform's part of a round stays on one.
_LOG = logging.getLogger("fedmarket")
_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class Host:
    """It reads its sellers' files while this process goes on."""

    def __init__(self, specs: Sequence[WorkerSpec], threads: int) -> None:
        self.names, self.threads = [spec.name for spec in specs], threads
        own = dict.fromkeys(_THREADS, str(threads)) | {"PYTHONPATH": os.pathsep.join(sys.path)}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | own,
            process_group=0,  # Ctrl-C stops the study, which then closes it.
        )
        self.send({}, specs=[spec.model_dump(exclude_unset=True) for spec in specs])

    def send(self, envelopes: Mapping[str, bytes], **head: Any) -> None:
        assert self._process.stdin is not None
        with suppress(BrokenPipeError):  # `receive` says so.
            _write(self._process.stdin, envelopes, head)

    def receive(self) -> dict[str, bytes]:
        """The replies to the last `send`, by seller."""
        assert self._process.stdout is not None
        if (found := _read(self._process.stdout)) is None:
            raise MarketError(
                f"a process of the sellers ended with status {self._process.wait()}, perhaps for "
                "lack of memory; the same command resumes the study"
            )
        envelopes, head = found
        for level, text in head["log"]:
            _LOG.log(level, "%s", text)
        if "error" in head:
            raise error_of(*head["error"])
        return envelopes

    def close(self) -> None:
        """A worker's records are whole at every moment, so it need not be waited for."""
        self._process.kill()
        with suppress(BrokenPipeError), self._process:
            pass


@contextmanager
def hosts_for(request: "StudyRequest", specs: Sequence[WorkerSpec]) -> Iterator[list[Host]]:
    """None where it would not pay: without trials, or where torch uses all cores by itself."""
    settings, sellers = request.settings, [spec for spec in specs if spec.role == "seller"]
    light = settings.model.dense or settings.model.name == "trees"
    encodes = settings.features.encoder or settings.features.text_encoder
    tries = request.command == "run" and request.step != "accept"
    count = min(cores(), len(sellers), _MOST_PROCESSES) if light and tries and not encodes else 1
    with ExitStack() as stack:  # This process keeps the greatest share, and so seldom waits.
        yield [
            stack.enter_context(closing(Host(sellers[number::count], cores() // count)))
            for number in range(1, count)
        ]


def _write(stream: IO[bytes], envelopes: Mapping[str, bytes], head: dict[str, Any]) -> None:
    sizes = {name: len(content) for name, content in envelopes.items()}
    line = json.dumps(head | {"sizes": sizes}, default=os.fspath)  # A path need not be UTF-8.
    stream.writelines([line.encode() + b"\n", *envelopes.values()])
    stream.flush()


def _read(stream: IO[bytes]) -> tuple[dict[str, bytes], dict[str, Any]] | None:
    """None once the other side has gone."""
    if not (line := stream.readline()).endswith(b"\n"):
        return None
    head = json.loads(line)
    envelopes = {name: stream.read(size) for name, size in head["sizes"].items()}
    whole = sum(map(len, envelopes.values())) == sum(head["sizes"].values())
    return (envelopes, head) if whole else None


def _serve(requests: IO[bytes], replies: IO[bytes]) -> None:
    from marketplace.federation.envelope import Envelope

    _LOG.addHandler(kept := logging.handlers.BufferingHandler(sys.maxsize))
    workers = {}
    with ExitStack() as stack:
        while found := _read(requests):
            envelopes, head, told = *found, dict[str, Any]()
            try:
                for spec in map(WorkerSpec.model_validate, head.get("specs", [])):
                    workers[spec.name] = stack.enter_context(closing(spec.open()))
            except (MarketError, OSError) as error:
                fault = storage_error(error) if isinstance(error, OSError) else error
                told["error"] = fault.status, str(fault)
            answers = {
                name: workers[name].answer(Envelope.from_bytes(content)).to_bytes()
                for name, content in envelopes.items()
            }
            told["log"] = [(record.levelno, kept.format(record)) for record in kept.buffer]
            kept.flush()
            _write(replies, answers, told)


if __name__ == "__main__":
    spare_memory_work()
    with suppress(BrokenPipeError), open(os.dup(1), "wb") as pipe:
        os.dup2(2, 1)  # Whatever a library prints must not pass for a reply.
        _serve(sys.stdin.buffer, pipe)
