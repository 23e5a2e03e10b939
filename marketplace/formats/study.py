"""study.db.

Format 2 adds to format 1 which settings were typed, and records an acceptance and a sale before the
delivery. Format 3 holds a plan, keeps every model under its own name, and has notes with codes.
A training that was under way begins again, unless its rounds were paid for with epsilon.
Format 4 has each seller's own noise beside its statistics, and format 5 the rows that the buyer
owned before. Format 6 adds the rules that line a file up to the settings and the plan, and format 7
the currency, the training's `rows_per_round`, and results of format 5.
"""

import json
import math
import re
import secrets
from sqlite3 import Connection
from typing import Any

import numpy as np
from safetensors.numpy import load, save

from marketplace.formats.plan import plan_of
from marketplace.formats.result import remarks, upgrade_result
from marketplace.formats.settings import typed_in_format_1, upgrade_settings
from marketplace.privacy.guarantee import precision_of

Json = dict[str, Any]
_GAIN_MARGINS = 1.316, 2.467  # standard errors, by which a gain's interval reached down and up


class _Steps:
    def __init__(self, db: Connection) -> None:
        self._db = db
        self.bodies = {k: json.loads(body) for k, body in db.execute("SELECT key, body FROM steps")}

    def put(self, key: str, body: Any) -> None:
        """A step that is there keeps its arrays and its exchanges."""
        self.bodies[key] = body
        query = "INSERT INTO steps VALUES (?, ?, 0) ON CONFLICT DO UPDATE SET body = excluded.body"
        self._db.execute(query, (key, json.dumps(body)))

    def move(self, old: str, new: str) -> None:
        self.bodies[new] = self.bodies.pop(old)
        for table in ("steps", "arrays"):
            self._db.execute(f"UPDATE {table} SET key = ? WHERE key = ?", (new, old))

    def retire(self, key: str) -> None:
        """Only the number of its exchanges stays."""
        self._db.execute("DELETE FROM arrays WHERE key = ?", (key,))
        self.move(key, f"withdrawn/{key}")

    def matching(self, pattern: str) -> list[str]:
        return [key for key in self.bodies if re.fullmatch(pattern, key)]


def _from_1(db: Connection) -> None:
    steps = _Steps(db)
    if (intake := steps.bodies.get("intake")) and "typed" not in intake:
        steps.put("intake", intake | {"typed": typed_in_format_1(intake["settings"])})


def _from_2(db: Connection) -> None:
    steps = _Steps(db)
    if (intake := steps.bodies.get("intake")) is None:
        return
    settings, typed = upgrade_settings(intake["settings"], intake["typed"])
    steps.put("origin", {"command": settings.pop("command"), "settings": settings, "typed": typed})
    if "result" in steps.bodies:
        steps.put("result", upgrade_result(steps.bodies["result"]))
    if "agreement" not in intake:  # The study of a buyer's kit has the rest on the platform.
        steps.retire("intake")
        return
    steps.put("plan", plan := plan_of(intake))
    steps.move("intake", "releases")
    steps.put("releases", remarks(intake.get("findings", [])))
    _trials(steps)
    _formal_training(steps, plan)
    _purchase(steps)


def _trials(steps: _Steps) -> None:
    for wave in steps.matching(r"wave/\d+"):
        found = [steps.bodies.get(f"{wave}/{n}") for n in range(len(steps.bodies[wave]))]
        # A wave of several models was scored only at its end.
        trained = all(found) and (
            f"{wave}/scored" in steps.bodies or any(f["score"] for f in found if f)
        )
        for key in steps.matching(f"{wave}/.*"):
            steps.retire(key)
        if trained:
            steps.put(f"{wave}/scores", found)
    for key in steps.matching("rehearsal/.*"):
        steps.retire(key)
    if "gain_error" in (assessment := steps.bodies.get("assessment", {})):
        error = assessment.pop("gain_error")
        steps.put("assessment", assessment | {"gain_reach": [z * error for z in _GAIN_MARGINS]})


def _formal_training(steps: _Steps, plan: Json) -> None:
    first = f"formal/{plan['agreement']['model']['name']}"
    for key in steps.matching("formal/.*rounds/.*"):
        steps.retire(key)
    if "formal/0" in steps.bodies:
        steps.move("formal/0", f"{first}/0")
    if "noisy rounds" in steps.bodies:
        steps.move("noisy rounds", f"{first}/rounds/0-0")


def _purchase(steps: _Steps) -> None:
    bodies = steps.bodies
    if "quote" in bodies:
        steps.put("quote", _quote(bodies["quote"]))
    if accepted := bodies.get("acceptance"):
        steps.put("acceptance", accepted | {"quote": _quote(accepted["quote"])})
    elif steps.matching("delivery|(withdrawn/)?formal/.*"):
        steps.put("acceptance", {"sale": secrets.token_hex(8), "quote": bodies["quote"]})
    if (receipt := bodies.get("delivery")) is not None:
        steps.put("sold", bodies.get("sold", []))
        score = receipt["achieved"]
        achieved = score and {
            "value": score["score"],
            "error": score["error"],
            "rows": score["rows"],
        }
        plain = {"achieved": achieved, "context": receipt.get("context")}
        steps.put("delivery", receipt.get("finished") or plain)


def _quote(stored: Json) -> Json:
    return {"result": upgrade_result(stored["result"]), "samples_per_round": stored["effort"]}


def _from_3(db: Connection) -> None:
    """A study under a guarantee gets the noise of its statistics, which followed from its epsilon.

    Its sellers may have answered the round that it was in, and would count that twice. So it is
    passed over.
    """
    steps = _Steps(db)
    if not (plan := steps.bodies.get("plan")):
        return
    if not (guarantee := plan["protection"]["guarantee"]):
        return
    origin = steps.bodies["origin"]
    origin["settings"]["model"] = plan["agreement"]["model"]
    steps.put("origin", origin)
    steps.put("protection", guarantee)
    query = "SELECT name, content FROM arrays WHERE key = 'releases'"
    arrays = {name: load(content)["array"] for name, content in db.execute(query)}
    quarter = precision_of(guarantee["epsilon"], guarantee["delta"]) / 4
    sigma = math.sqrt((4 + 2 * ("products" in arrays)) / quarter)
    scale = [0.0, sigma * (plan["protection"]["release"]["name"] == "dp")]
    for name, own in {"sigma": [sigma] * len(arrays["read"]), "buyer scale": scale}.items():
        row = name, save({"array": np.array(own)})
        db.execute("INSERT INTO arrays VALUES ('releases', ?, ?)", row)
    for key in steps.matching("(formal|judged)/linear/rounds/0-0"):
        steps.put(key, min(steps.bodies[key] + 1, plan["training"]["rounds"]))


def _from_4(db: Connection) -> None:
    steps = _Steps(db)
    if plan := steps.bodies.get("plan"):
        plan["order"]["owned"] = [0] * len(plan["order"]["sellers"])
        steps.put("plan", plan)


def _from_6(db: Connection) -> None:
    steps = _Steps(db)
    if result := steps.bodies.get("result"):
        steps.put("result", upgrade_result(result))
    for key in steps.matching("quote|acceptance"):
        body = steps.bodies[key]
        quote = body.get("quote", body)
        quote["result"] = upgrade_result(quote["result"])
        steps.put(key, body)


UPGRADES = {1: _from_1, 2: _from_2, 3: _from_3, 4: _from_4, 5: lambda db: None, 6: _from_6}
