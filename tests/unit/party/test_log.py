import hashlib
from contextlib import closing

import pytest

from marketplace.errors import InputError
from marketplace.party.ledger import LOG_FILE, Ledger


def test_an_entry_is_visible_at_once_and_outlives_a_line_cut_by_a_crash(tmp_path):
    with closing(Ledger(tmp_path)) as first, closing(Ledger(tmp_path)) as second:
        first.log("ab", "sums", b"one")
        with (tmp_path / LOG_FILE).open("a") as file:
            file.write('{"format": 2, "ti')
        second.log("ab", "train", b"two")
        first.log("cd", "hello", b"three")
        assert [entry["kind"] for entry in second.sent()] == ["sums", "train", "hello"]
        assert first.sent()[1]["sha256"] == hashlib.sha256(b"two").hexdigest()


def test_a_log_of_a_later_format_is_refused(tmp_path):
    (tmp_path / LOG_FILE).write_text('{"format": 3}\n')
    with closing(Ledger(tmp_path)) as ledger, pytest.raises(InputError, match="format 2"):
        ledger.sent()
