"""Two buyers and three sellers make a sale, while the platform is killed and comes back.

The same story runs on processes and in containers. It needs an object with these methods:
`kit(name)`, `say(name, *arguments)` for a command's output, `start(name, *arguments)` for its
process, and `crash()`.
"""

import json

from tests.helpers import QUICK, wait_for
from tests.market_site import add_rules

SELLERS, BUYERS = ("north", "south", "west"), ("lab", "shop")
PARTIES = [f"--seller={n}" for n in SELLERS] + [f"--buyer={n}" for n in BUYERS]
PRICES = {"north": 0.5, "south": 0.25, "west": 0.75}


def set_terms(kits):
    for name, price in PRICES.items():
        add_rules(kits / name, f"price: {price}")
    add_rules(kits / "west", "approval: manual")


def make_a_sale(machines, state):
    """`state(name)` is that kit's state folder, as this process reaches it."""

    def told(name, command):
        return json.loads(machines.say(name, command, machines.kit(name), "--json"))

    def result(name):
        return json.loads((state(name) / "quote/result.json").read_text())

    def ask(name):
        kit = machines.kit(name)
        remote = "runtime=remote", f"runtime.kit={kit}", f"out={kit}/state/quote"
        return machines.start(name, "quote", *remote, *QUICK, "budget=600")

    asking = {name: ask(name) for name in BUYERS}

    def both_asked():
        assert [process.poll() for process in asking.values()] == [None, None]
        return len(told("platform", "studies")["studies"]) == 2

    wait_for(both_asked, "both studies", pause=3)
    machines.crash()
    answers = {"lab": "approve", "shop": "decline"}
    while answers:
        for request in wait_for(lambda: told("west", "status")["requests"], "a request", pause=3):
            answer = answers.pop(request["purpose"]["buyer"])
            machines.say("west", answer, machines.kit("west"), request["id"])
    assert [process.wait(900) for process in asking.values()] == [0, 0]
    assert [result(name)["status"] for name in BUYERS] == ["quoted"] * 2
    assert not result("lab")["excluded"] and "declined" in result("shop")["excluded"]["west"]
    assert told("platform", "studies")["sales"] == []

    quoted = result("lab")
    for _ in range(2):
        machines.say("lab", "accept", f"{machines.kit('lab')}/state/quote")
    bought = result("lab")
    assert (bought["rows"], bought["history"]) == (quoted["rows"], quoted["history"])
    assert bought["achieved"] and (state("lab") / "quote/model.safetensors").exists()

    books = {name: told(name, "studies") for name in ("platform", *SELLERS, *BUYERS)}
    sales = books["platform"]["sales"]
    assert {sale["seller"]: (sale["rows"], sale["payment"]) for sale in sales} == {
        name: (rows, rows * PRICES[name]) for name, rows in bought["rows"].items() if rows
    }
    assert books["lab"]["sales"] == sales == [s for name in SELLERS for s in books[name]["sales"]]
    assert books["shop"]["sales"] == [] and len(books["shop"]["studies"]) == 1
