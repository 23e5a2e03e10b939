"""The commands by which buyers, sellers and the operator follow the market and act in it."""

from argparse import Namespace

from marketplace.cli.display import show_table
from marketplace.cli.progress import progress
from marketplace.config.compose import configure
from marketplace.errors import InputError
from marketplace.files import write_whole
from marketplace.party.consent import answer_request
from marketplace.records import Frozen
from marketplace.report import tables
from marketplace.runtime import overview
from marketplace.runtime.kits import Kit
from marketplace.runtime.queue.asking import ticket_of
from marketplace.runtime.queue.client import Client
from marketplace.runtime.queue.jobs import Queue
from marketplace.sales import sales_csv
from marketplace.wording import escaped, listed, printable


def catalog(options: Namespace) -> None:
    from marketplace.runtime import launch

    with progress() as watch:
        found = launch.catalog(configure(options.overrides), watch)
    if options.json:
        _print_json(found)
        return
    show_table(tables.catalog_table(found), ["columns", "terms"])
    _say(*(f"{name} offers you nothing: {why}." for name, why in found.excluded.items()))


def status(options: Namespace) -> None:
    kit = Kit(options.kit)
    found = overview.status(kit, options.link)
    if options.json:
        _print_json(found)
        return
    for title, wanted in (("Online", True), ("Offline", False)):
        if names := [name for name, online in found.online.items() if online == wanted]:
            _say(f"{title}: {listed(names)}.")
    if found.fault:
        _say(f"Nobody is known to be online: {found.fault}.")
    _show_studies(found.studies)
    for asked in found.requests:
        _say(
            "",
            f"Request {asked.id}: {asked.purpose.buyer} asks for {asked.wish()}.",
            f"Your price: {asked.price()}. This would leave your machine:",
            *(f"  - {part}" for part in asked.leaving()),
            f"Answer with `fedmarket approve KIT {asked.id}`, or with `decline`.",
        )
    if not found.studies and not found.requests:
        print("No request waits." if found.role == "seller" else "No study runs or waits.")


def studies(options: Namespace) -> None:
    found = overview.history(options.folder)
    if options.csv is not None:
        write_whole(options.csv, sales_csv(found.sales).encode("utf-8-sig"))
    if options.json:
        _print_json(found)
        return
    if found.fault:
        _say(f"The studies cannot be listed: {found.fault}.")
    _show_studies(found.studies)
    if found.sales:
        show_table(tables.sales_table(found.sales), ["sale", "buyer", "seller"])
    print(tables.sales_total(found.sales))


def answer(options: Namespace) -> None:
    state, approves = overview.state_folder(options.folder), options.command == "approve"
    asked = answer_request(state, options.id, "approved" if approves else "declined")
    _say(f"Request {asked.id}, of {asked.purpose.buyer}, is {asked.answer}.")


def cancel(options: Namespace) -> None:
    if options.id is None and Kit(options.folder).exists():
        raise InputError("name the study to cancel; `fedmarket status` lists them")
    kit, id = (Kit(options.folder), options.id) if options.id else ticket_of(options.folder)
    (Queue(kit.state) if kit.role() == "platform" else Client(kit)).cancel(id)
    _say(f"Study {id} is cancelled.")


def console(options: Namespace) -> None:
    from marketplace.console.server import serve

    serve(options.folder, options.port, options.link)


def _show_studies(entries: list[overview.Entry]) -> None:
    rows = [{k: v or "" for k, v in own} | {"time": tables.moment(own.time)} for own in entries]
    if rows:
        show_table(rows, rows[0])


def _say(*lines: str) -> None:
    for line in lines:
        print(printable(line))


def _print_json(record: Frozen) -> None:
    print(*map(escaped, record.model_dump_json(indent=2).split("\n")), sep="\n")
