"""The small commands around a study."""

import json
from argparse import Namespace
from contextlib import closing
from pathlib import Path

from marketplace.cli.display import show_table
from marketplace.config.compose import configure
from marketplace.errors import InputError
from marketplace.wording import counted


def leading_paths(options: Namespace, count: int) -> list[Path]:
    if len(options.overrides) < count:
        raise InputError(f"usage: {options.usage}")
    return [Path(options.overrides.pop(0)) for _ in range(count)]


def leading_word(options: Namespace) -> str | None:
    """The first argument, if it is a name or a file and not a setting."""
    first = options.overrides[0] if options.overrides else "="
    return options.overrides.pop(0) if "=" not in first or Path(first).exists() else None


def predict(options: Namespace) -> None:
    from marketplace import api
    from marketplace.cli.study import import_from_here
    from marketplace.prediction import as_text
    from marketplace.prediction.table import write_predictions

    study, data = leading_paths(options, 2)
    if options.overrides:
        raise InputError(f"usage: {options.usage}")
    if options.id is not None and options.output is None:
        raise InputError("--id names a column for the table of predictions; add --output OUT.csv")
    import_from_here()
    if options.output is None:
        print(*map(as_text, api.predict(study, data)), sep="\n")
    else:
        rows = write_predictions(study, data, options.output, options.id)
        print(f"Wrote {options.output}, with {counted(rows, 'row')}.")


def inspect(options: Namespace) -> None:
    from marketplace.data.reader import describe, read

    [path] = leading_paths(options, 1)
    reading = configure(options.overrides).data.reading()
    print(json.dumps(describe(read(path, reading)), indent=2, ensure_ascii=False))


def report(options: Namespace) -> None:
    from marketplace.report.page import write_report

    print(write_report(options.study))


def simulate(options: Namespace) -> None:
    from marketplace.data import simulated

    settings = configure(options.overrides)
    out = settings.out or Path("market")
    if settings.market.name == "folder":
        raise InputError("market=folder is not simulated; choose another market=")
    if out.exists() and any(out.iterdir()):
        raise InputError(f"{out} is not empty; choose another out=")
    simulated.write_folder(settings, out)
    print(f"Wrote {out}. Use it with: market=folder market.path={out}")


def audit(options: Namespace) -> None:
    from marketplace.privacy.audit import run_audit

    data = leading_word(options)
    settings = configure(options.overrides)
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


def log(options: Namespace) -> None:
    from marketplace.party.ledger import LEDGER_FILE, Ledger

    places = [options.folder, options.folder / "state"]
    folder = next((place for place in places if (place / LEDGER_FILE).exists()), None)
    if folder is None:
        raise InputError(
            f"{options.folder} holds no {LEDGER_FILE}; give a kit, or OUT/parties/NAME"
        )
    with closing(Ledger(folder)) as ledger:
        sent, (epsilon, delta) = ledger.sent(), ledger.spent()
    if options.json:
        print(json.dumps({"sent": sent, "epsilon": epsilon, "delta": delta}, indent=2))
        return
    show_table([{**row, "size": f"{row['size']:,}", "sha256": row["sha256"][:16]} for row in sent])
    total = sum(row["size"] for row in sent)
    print(f"{len(sent)} messages, {total:,} bytes. Spent: epsilon {epsilon:g}, delta {delta:g}.")
