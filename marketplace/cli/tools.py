"""The small commands around a study."""

import json
from argparse import Namespace
from pathlib import Path

from marketplace.cli.display import show_table
from marketplace.config.compose import configure
from marketplace.config.settings import Settings
from marketplace.errors import InputError, MarketError, quoted
from marketplace.files import write_whole
from marketplace.wording import counted, escaped, harmless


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
        print("\n".join(harmless(as_text(answer)) for answer in api.predict(study, data)))
    else:
        rows = write_predictions(study, data, options.output, options.id)
        print(f"Wrote {options.output}, with {counted(rows, 'row')}.")


def inspect(options: Namespace) -> None:
    from marketplace.check.summary import describe
    from marketplace.data.reader import read

    [path] = leading_paths(options, 1)
    reading = configure(options.overrides).data.reading()
    text = json.dumps(describe(read(path, reading)), indent=2, ensure_ascii=False)
    print(*map(escaped, text.split("\n")), sep="\n")  # JSON leaves some control characters bare.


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
    from marketplace.privacy.audit.releases import run_audit

    data = leading_word(options)
    settings = configure(options.overrides)
    if settings.guarantee is not None:
        _audit_guarantee(settings, Path(data) if data else None)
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


def _audit_guarantee(settings: Settings, data: Path | None) -> None:
    from marketplace.privacy.audit.canaries import run_canaries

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


def privacy(options: Namespace) -> None:
    from marketplace.party.officer import privacy_page, sum_key
    from marketplace.runtime.kits import Kit
    from marketplace.runtime.overview import state_folder

    state, kit = state_folder(options.folder), Kit(options.folder)
    own = (kit.identity("seller").name, kit.policy()) if kit.exists() else (state.name, None)
    write_whole(options.output, privacy_page(state, *own))
    print(f"Wrote {options.output}. Your key for secure sums is {sum_key(state)}.")


def log(options: Namespace) -> None:
    from marketplace.runtime.overview import ledger_of, state_folder

    sent, epsilon, delta = ledger_of(state_folder(options.folder))
    if options.json:
        print(json.dumps({"sent": sent, "epsilon": epsilon, "delta": delta}, indent=2))
        return
    show_table([{**row, "size": f"{row['size']:,}", "sha256": row["sha256"][:16]} for row in sent])
    total = sum(row["size"] for row in sent)
    print(f"{len(sent)} messages, {total:,} bytes. Spent: epsilon {epsilon:g}, delta {delta:g}.")
