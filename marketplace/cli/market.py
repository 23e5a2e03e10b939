"""The commands by which buyers, sellers and the operator follow the market and act in it."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from marketplace.cli.arguments import Folder, Json, KitFolder, Link, Overrides, word
from marketplace.errors import InputError, MarketError
from marketplace.wording import listed

RequestId = Annotated[str, word("ID")]


def catalog(overrides: Overrides, as_json: Json = False) -> None:
    """List each seller's rows, columns, price and terms."""
    from marketplace.cli.display import say, show_json, show_table
    from marketplace.cli.progress import progress
    from marketplace.config.compose import configure
    from marketplace.report import tables
    from marketplace.runtime import launch

    with progress() as watch:
        found = launch.catalog(configure(overrides), watch)
    if as_json:
        show_json(found)
        return
    show_table(tables.catalog_table(found), ["columns", "terms"])
    for name, own in found.sellers.items():
        if own.dictionary is not None:
            say(f"The dictionary of {name}. {tables.subject(own.dictionary)}")
            show_table(rows := tables.dictionary_table(own.dictionary), rows[0] if rows else ())
    say(*(f"{name} offers you nothing: {why}." for name, why in found.excluded.items()))


def status(kit: KitFolder, as_json: Json = False, link: Link = None) -> None:
    """Show who is online, what runs and what waits."""
    from marketplace.cli.display import say, show_json, show_studies
    from marketplace.runtime import kits, overview

    found = overview.status(kits.Kit(kit), link)
    if as_json:
        show_json(found)
        return
    for title, wanted in (("Online", True), ("Offline", False)):
        if names := [name for name, online in found.online.items() if online == wanted]:
            say(f"{title}: {listed(names)}.")
    if found.fault:
        say(f"Nobody is known to be online: {found.fault}.")
    show_studies(found.studies)
    for asked in found.requests:
        say(
            "",
            f"Request {asked.id}: {asked.purpose.buyer} asks for {asked.wish()}.",
            *filter(None, [asked.warning(), asked.subject()]),
            f"Your price: {asked.price()}. This would leave your machine:",
            *(f"  - {part}" for part in asked.leaving()),
            f"Answer with `fedmarket approve KIT {asked.id}`, or with `decline`.",
        )
    for own in found.matches:
        say("", own.wish())
        say(*(f"  Confirmed: {rule.text}" for rule in own.confirmed))
        for number, rule in enumerate(own.proposal.rules, 1):
            say(f"  {number}. {'In doubt: ' * (not rule.sure)}{rule.text}", f"     {rule.why}")
        say(*(f"  {remark}" for remark in own.proposal.remarks()))
        if own.proposal.rules:
            say(f"Confirm them with `fedmarket confirm KIT {own.id}`, or add the rules' numbers.")
        if own.confirmed:
            say(f"`fedmarket withdraw KIT {own.id}` takes the confirmed rules back.")
    if found.reading:
        say("", "Is your file read correctly? This has changed, or hangs on a few rows:")
        say(*(f"  - {line}" for line in found.reading), "If so, run `fedmarket confirm KIT`.")
    if not found.studies and not found.requests:
        print("No request waits." if found.role == "seller" else "No study runs or waits.")


def studies(
    folder: Folder,
    as_json: Json = False,
    csv: Annotated[
        Path | None, Option(metavar="OUT.csv", help="Write the sales as a table.")
    ] = None,
) -> None:
    """List past studies and sales, for a kit or a folder of studies."""
    from marketplace.cli.display import say, show_json, show_studies, show_table
    from marketplace.files import write_whole
    from marketplace.report import tables
    from marketplace.runtime import overview
    from marketplace.sales import sales_csv

    found = overview.history(folder)
    if csv is not None:
        write_whole(csv, sales_csv(found.sales).encode("utf-8-sig"))
    if as_json:
        show_json(found)
        return
    if found.fault:
        say(f"The studies cannot be listed: {found.fault}.")
    show_studies(found.studies)
    if found.sales:
        show_table(tables.sales_table(found.sales), ["sale", "buyer", "seller"])
    print(tables.sales_total(found.sales))


def verify(sales: Annotated[Path, word("SALES")], roster: Annotated[Path, word("ROSTER")]) -> None:
    """Check that the buyer and the seller have signed each sale.

    SALES is a sale's file, a kit or a study's folder. ROSTER is the platform's roster.yaml.
    """
    from marketplace.cli.display import say
    from marketplace.files import read_model
    from marketplace.runtime.kits import Members
    from marketplace.sales import read_purchase, read_sales
    from marketplace.wording import counted, money

    members = read_model(roster, Members)
    found = read_purchase(sales) if sales.is_file() else read_sales(sales, sales / "state")
    if not found:
        raise InputError(f"{sales} holds no sale; give a sale's file, a kit or a study's folder")
    faults = [members.unsigned(sale) for sale in found]
    for sale, names in zip(found, faults, strict=True):
        paid = "" if sale.payment is None else f" for {money(sale.payment)}"
        verdict = f"NOT signed by {listed(names)}" if names else "signed by both"
        what = f"{sale.buyer} bought {counted(sale.rows, 'row')} from {sale.seller}{paid}"
        say(f"Sale {sale.sale}: {what}, {verdict}.")
    if any(faults):
        raise MarketError(f"{sum(map(bool, faults))} of {len(found)} records prove nothing")


def approve(folder: KitFolder, id: RequestId) -> None:
    """Approve a request that waits at a seller.

    KIT may also be the state folder. `fedmarket status` shows the ID.
    """
    _answer(folder, id, "approved")


def decline(folder: KitFolder, id: RequestId) -> None:
    """Decline a request that waits at a seller.

    KIT may also be the state folder. `fedmarket status` shows the ID.
    """
    _answer(folder, id, "declined")


def confirm(
    folder: KitFolder,
    id: Annotated[str | None, word("[ID]")] = None,
    numbers: Annotated[list[int] | None, word("[NUMBER]...")] = None,
) -> None:
    """Confirm how your file is read, or rules that line it up.

    KIT may also be the state folder. `fedmarket status` shows what is in doubt, and each proposal's
    ID. Without numbers, all of its rules are confirmed but those in doubt.
    """
    from marketplace.cli.display import say
    from marketplace.party.matches import confirm_rules
    from marketplace.party.reading import confirm_reading
    from marketplace.runtime.overview import state_folder

    if id is not None:
        found = confirm_rules(state_folder(folder), id, numbers or None)
        say(f"New studies of {found.buyer} read your file by these rules:")
        say(*(f"  - {rule.text}" for rule in found.confirmed))
        return
    lines = confirm_reading(state_folder(folder))
    say("From now on your file is read so:" if lines else "Nothing was in doubt.")
    say(*(f"  - {line}" for line in lines))


def withdraw(folder: KitFolder, id: RequestId) -> None:
    """Take back the rules that you confirmed for a buyer.

    KIT may also be the state folder. `fedmarket status` shows the ID.
    """
    from marketplace.cli.display import say
    from marketplace.party.matches import withdraw_rules
    from marketplace.runtime.overview import state_folder

    found = withdraw_rules(state_folder(folder), id)
    say(f"New studies of {found.buyer} read your file as your policy says.")


def _answer(folder: Path, id: str, answer: Literal["approved", "declined"]) -> None:
    from marketplace.cli.display import say
    from marketplace.party.consent import answer_request
    from marketplace.runtime.overview import state_folder

    asked = answer_request(state_folder(folder), id, answer)
    say(f"Request {asked.id}, of {asked.purpose.buyer}, is {asked.answer}.")


def cancel(folder: KitFolder, id: Annotated[str | None, word("[ID]")] = None) -> None:
    """Take a study out of the queue, or stop it.

    `fedmarket status` shows the ID. The study's own folder may stand in place of both.
    """
    from marketplace.cli.display import say
    from marketplace.runtime.kits import Kit
    from marketplace.runtime.queue.asking import ticket_of
    from marketplace.runtime.queue.client import Client
    from marketplace.runtime.queue.jobs import Queue

    if id is None and Kit(folder).exists():
        raise InputError("name the study to cancel; `fedmarket status` lists them")
    kit, id = (Kit(folder), id) if id else ticket_of(folder)
    (Queue(kit.state) if kit.role() == "platform" else Client(kit)).cancel(id)
    say(f"Study {id} is cancelled.")


def console(
    folder: Folder,
    port: Annotated[int, Option(help="By default any that is free.", show_default=False)] = 0,
    link: Link = None,
) -> None:
    """Serve a page on loopback for a kit, or a folder of studies."""
    from marketplace.console.server import serve

    serve(folder, port, link)
