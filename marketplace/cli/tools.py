"""The small commands around a study."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from marketplace.cli.arguments import (
    Folder,
    Json,
    Overrides,
    StudyFolder,
    import_from_here,
    leading_word,
    word,
    words,
)
from marketplace.errors import InputError, MarketError, quoted
from marketplace.wording import counted, escaped

if TYPE_CHECKING:
    from marketplace.config.reading import ReadOptions
    from marketplace.config.settings import Settings
    from marketplace.records import Task

DataFile = Annotated[Path, word("FILE")]
PolicyFile = Annotated[
    Path | None, Option(metavar="POLICY.yaml", help="Read FILE as this policy says.")
]


def predict(
    study: StudyFolder,
    data: DataFile,
    overrides: Overrides,
    output: Annotated[
        Path | None,
        Option(
            metavar="OUT.csv", help="Write a table, with the chances of classes or of survival too."
        ),
    ] = None,
    id: Annotated[
        str | None, Option(metavar="COLUMN", help="Copy this column of FILE into the table.")
    ] = None,
) -> None:
    """Print one prediction for each row of a file, or each image.

    FILE is read as the buyer's was. Settings such as data.decimal=point say where it differs.
    """
    from marketplace.prediction.table import print_predictions, write_predictions

    if id is not None and output is None:
        raise InputError("--id names a column for the table of predictions; add --output OUT.csv")
    import_from_here()
    if output is None:
        print_predictions(study, data, sys.stdout, overrides)
    else:
        rows = write_predictions(study, data, output, id, overrides)
        print(f"Wrote {output}, with {counted(rows, 'row')}.")


def export(
    study: StudyFolder,
    output: Annotated[
        Path, Option(metavar="MODEL.onnx", help="By default model.onnx.", show_default=False)
    ] = Path("model.onnx"),
) -> None:
    """Write the whole model as one ONNX file.

    It runs without fedmarket, and has an input for each column that the model reads.
    """
    from marketplace import api

    import_from_here()
    api.export(study, output)
    print(f"Wrote {escaped(str(output))}. Keep it as private as the buyer's own rows.")


def inspect(
    path: DataFile,
    overrides: Overrides,
    dictionary: Annotated[
        Path | None, Option(metavar="OUT.yaml", help="Draft the table's data dictionary.")
    ] = None,
    policy: PolicyFile = None,
) -> None:
    """Show how a file is understood, and what looks wrong in it.

    Settings such as data.label=COLUMN and data.ignore=[A,B] change how it is read.
    """
    from marketplace.check.summary import describe
    from marketplace.data.reader import read

    if dictionary is not None and dictionary.exists():
        raise InputError(
            f"{dictionary} exists, and may hold your words; move it, or choose another name"
        )
    reading, task = _reading(overrides, policy)
    data = read(path, reading)
    if data.labels is not None:
        data.labels.take_for(task)
    if dictionary is not None:
        from marketplace.check.draft import draft

        draft(data, reading, data.order("")).write(dictionary)
    _show_lines(json.dumps(describe(data, reading), indent=2, ensure_ascii=False))


def match(
    path: DataFile,
    dictionary: Annotated[Path, word("DICTIONARY.yaml")],
    overrides: Overrides,
    policy: PolicyFile = None,
) -> None:
    """Propose the rules that line a file up with a dictionary.

    It prints them as YAML for a policy, with the evidence. It changes nothing, and sends nothing.
    """
    from marketplace.dictionary import Dictionary
    from marketplace.files import read_model
    from marketplace.party.proposal import match

    reading, proposal = match(
        path, _reading(overrides, policy)[0], read_model(dictionary, Dictionary)
    )
    _show_lines(proposal.for_policy(reading))


def _reading(overrides: list[str], policy: Path | None) -> "tuple[ReadOptions, Task | None]":
    from marketplace.config.compose import configure

    data = configure(overrides).data
    if policy is None:
        return data.reading(), data.task
    from marketplace.party.policy import local_policy

    return local_policy(policy, data.reading()).reading or data.reading(), data.task


def _show_lines(text: str) -> None:
    """JSON and YAML leave some control characters bare."""
    print(*map(escaped, text.rstrip("\n").split("\n")), sep="\n")


def report(study: StudyFolder) -> None:
    """Rebuild report.html from a study's store."""
    from marketplace.report.page import write_report

    print(write_report(study))


def simulate(overrides: Overrides) -> None:
    """Write a simulated market as a market folder."""
    from marketplace.config.compose import configure
    from marketplace.data import simulated
    from marketplace.files import whole_folder

    settings = configure(overrides)
    out = settings.out or Path("market")
    if settings.market.name == "folder":
        raise InputError("market=folder is not simulated; choose another market=")
    if out.exists() and any(out.iterdir()):
        raise InputError(f"{out} is not empty; choose another out=")
    with whole_folder(out) as draft:
        simulated.write_folder(settings, draft)
    print(f"Wrote {out}. Use it with: market=folder market.path={out}")


def audit(overrides: Annotated[list[str], words("[FILE] [KEY=VALUE]...")]) -> None:
    """Attack a release or a training, or test a guarantee."""
    from marketplace.audit.releases import run_audit
    from marketplace.cli.display import show_table
    from marketplace.config.compose import configure

    data, overrides = leading_word(overrides)
    settings = configure(overrides)
    if settings.protection.guarantee is not None:
        _audit_guarantee(settings, Path(data) if data else None)
        return
    if settings.privacy.exact:
        _audit_training(settings, Path(data) if data else None)
        return
    out = settings.out or Path("studies", f"audit-{settings.release.name}")
    show_table(
        [
            {
                "party": name,
                "rows": str(found.rows),
                "recovered": f"{found.identified:.1%}",
                "without the shared measure": f"{found.identified_without_shared:.1%}",
                "membership AUC": "" if (auc := found.membership_auc) is None else f"{auc:.2f}",
            }
            for name, found in run_audit(settings, Path(data) if data else None, out).items()
        ]
    )
    print(f"An AUC of 0.5 is a guess. Wrote {out / 'audit.json'}, and a picture for each party.")


def _audit_guarantee(settings: "Settings", data: Path | None) -> None:
    from marketplace.audit.canaries import run_canaries
    from marketplace.cli.display import show_table

    out = settings.out or Path("studies", "audit-epsilon")
    found = run_canaries(settings, data, out)
    show_table(
        [
            {"party": name, "claimed epsilon": f"{own.epsilon:g}"}
            | {f"lower bound, {how} platform": f"{b:.2f}" for how, b in own.lower_bounds.items()}
            for name, own in found.items()
        ]
    )
    any_one = next(iter(found.values()))
    print(
        f"With trials={any_one.runs}, a bound can reach {any_one.ceiling:.2f} at most. "
        f"Wrote {out / 'audit.json'}."
    )
    if failed := [name for name, own in found.items() if own.epsilon_lower_bound > own.epsilon]:
        raise MarketError(f"the worker of {quoted(failed)} gives away more than it claims")


def _audit_training(settings: "Settings", data: Path | None) -> None:
    from marketplace.audit.training import NEW_KIT, run_attacks
    from marketplace.cli.display import show_table

    out = settings.out or Path("studies", "audit-exact")
    found = run_attacks(settings, data, out)
    show_table(
        [
            {"party": name, "attack": attack} | {case: str(rows) for case, rows in cases.items()}
            for name, own in found.items()
            for attack, cases in own.recovered.items()
        ],
        ["attack"],
    )
    print(f"The figures are the rows that were recovered. Wrote {out / 'audit.json'}.")
    if failed := [n for n, own in found.items() if any(c[NEW_KIT] for c in own.recovered.values())]:
        raise MarketError(f"rows of {quoted(failed)} were recovered from a new kit")


def privacy(
    folder: Folder,
    output: Annotated[
        Path, Option(metavar="OUT.html", help="By default privacy.html.", show_default=False)
    ] = Path("privacy.html"),
) -> None:
    """Write a seller's page for a privacy officer.

    DIR is the seller's kit or state folder.
    """
    from marketplace.files import write_whole
    from marketplace.party.officer import privacy_page, sum_key
    from marketplace.runtime.kits import Kit
    from marketplace.runtime.overview import state_folder

    state, kit = state_folder(folder), Kit(folder)
    own = (kit.identity("seller").name, kit.policy()) if kit.exists() else (state.name, None)
    write_whole(output, privacy_page(state, *own))
    print(f"Wrote {output}. Your key for secure sums is {sum_key(state)}.")


def log(folder: Folder, as_json: Json = False) -> None:
    """Show what left a party, and the privacy that it has spent.

    DIR is the party's kit or state folder.
    """
    from marketplace.cli.display import show_table
    from marketplace.party.officer import exposure
    from marketplace.runtime.overview import sent_from, state_folder

    sent, found = sent_from(state := state_folder(folder)), exposure(state)
    if as_json:
        spent = {"epsilon": found.epsilon, "delta": found.delta, "unprotected": found.unprotected}
        print(json.dumps({"sent": sent, **spent}, indent=2))
        return
    show_table([{**row, "size": f"{row['size']:,}", "sha256": row["sha256"][:16]} for row in sent])
    total = sum(row["size"] for row in sent)
    print(f"{len(sent)} messages, {total:,} bytes. {found.headline()}")
