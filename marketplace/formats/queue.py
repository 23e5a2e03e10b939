"""queue.db. In format 1, a job's settings are those that `formats.settings` describes.

Format 3 adds the rules that line a file up to the settings, and dictionaries to a catalog.
Format 4 adds the currency to the settings, and `repair` to a task.
"""

import json
from sqlite3 import Connection

from marketplace.formats.settings import upgrade_settings


def _from_1(db: Connection) -> None:
    for id, body in db.execute("SELECT id, body FROM jobs").fetchall():
        job = json.loads(body)
        settings, typed = upgrade_settings(job["settings"], job["settings"]["typed"])
        job["settings"] = settings | {"typed": typed}
        db.execute("UPDATE jobs SET body = ? WHERE id = ?", (json.dumps(job), id))


UPGRADES = {1: _from_1, 2: lambda db: None, 3: lambda db: None}
