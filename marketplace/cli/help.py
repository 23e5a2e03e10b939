"""What --help shows beside the flags: the main settings, and the commands by who needs them."""

from itertools import groupby

from click import Context, HelpFormatter
from typer.core import TyperCommand, TyperGroup

_PATH = {"market.path=DIR": "Your market folder. Without it, the demo's is used."}
_DATA = _PATH | {
    "data.label=COLUMN": "The column to predict, by default 'label'.",
    "data.ignore=[A,B]": "Columns to leave out.",
}
_METRIC = {"metric=NAME": "The score, such as accuracy, roc_auc, mse or r2."}
_EXCLUDE = {"exclude=[A,B]": "Sellers to leave out."}
_MODEL = {"model=CHOICE": "What is trained. By default the data decides."}
_EPSILON = {
    "privacy.epsilon=E": "The guarantee; kits get the largest they allow.",
    "privacy.exact=true": "Ask such sellers for training without noise.",
}
_OUT = {"out=DIR": "The study's folder. The same command resumes it."}
_GOALS = {
    "spend=MONEY": "The most money to spend.",
    "worth=MONEY": "What 0.01 of the score, or a unit of error, is worth.",
    "target=SCORE": "A score to reach at the least cost.",
}
_TRAINED = _EXCLUDE | _MODEL | _EPSILON | _OUT
_BOUGHT = {"budget=ROWS": "Rows to buy whatever the verdict. Else it must be 'buy'."}
_QUOTED = {"budget=ROWS": "Rows to quote for, whatever the verdict."}
_TAKEN = {
    "mixture={A:1,B:2}": "Whom to buy from, and in what proportions. Use quotes.",
    "budget=ROWS": "Rows to buy.",
}
_MEASURED = {
    "budget=ROWS": "Also find the nearest mixture of so many rows.",
    "spend=MONEY": "Also find the nearest mixture for so much money.",
    "mixture={A:1,B:2}": "Also measure this mixture's distance. Use quotes.",
}
SETTINGS = {
    "run": _DATA | _METRIC | _BOUGHT | _GOALS | _TRAINED,
    "quote": _DATA | _METRIC | _QUOTED | _GOALS | _TRAINED,
    "train": _DATA | _METRIC | _TAKEN | _TRAINED,
    "value": _DATA | _MEASURED | _EXCLUDE | _EPSILON | _OUT,
    "catalog": _PATH | {"runtime.kit=KIT": "Your kit, to ask the sellers of a federation."},
    "audit": {
        "release=CHOICE": "The release to attack.",
        "privacy.epsilon=E": "Test this guarantee with canary rows instead.",
        "privacy.exact=true": "Try to read rows back from training instead.",
        "out=DIR": "Where the findings go.",
    },
    "simulate": {
        "market=CHOICE": "Who holds what.",
        "market.dataset=NAME": "The data set that is dealt out, such as digits.",
        "out=DIR": "The new market folder, by default 'market'.",
    },
}
_NAMES = {"reproduce": "experiment", "bench": "bench"}  # their folders in conf/


class Commands(TyperGroup):
    """typer shows a command under its `rich_help_panel` only if rich draws the help."""

    def format_commands(self, ctx: Context, formatter: HelpFormatter) -> None:
        commands = [own for own in self.commands.values() if isinstance(own, TyperCommand)]
        width = max(map(len, self.commands))
        for heading, group in groupby(commands, lambda own: own.rich_help_panel):
            with formatter.section(heading or "Commands"):
                formatter.write_dl(
                    [(f"{c.name:<{width}}", c.get_short_help_str(99)) for c in group]
                )


class Command(TyperCommand):
    def format_options(self, ctx: Context, formatter: HelpFormatter) -> None:
        if self.name in SETTINGS:
            _write_settings(self.name, formatter)
        elif self.name in _NAMES:
            _write_names(_NAMES[self.name], formatter)
        super().format_options(ctx, formatter)


def _write_settings(command: str, formatter: HelpFormatter) -> None:
    from marketplace.config.compose import GROUPS, choices

    with formatter.section("Settings"):
        formatter.write_dl(list(SETTINGS[command].items()))
    with formatter.section("Choices, as in model=trees"):
        formatter.write_dl([(group, ", ".join(choices(group))) for group in GROUPS])
    formatter.write_paragraph()
    formatter.write_text("`fedmarket run --cfg` shows all the other settings.")


def _write_names(group: str, formatter: HelpFormatter) -> None:
    from marketplace.config.compose import CONF, choices

    def about(name: str) -> str:
        return (CONF / group / f"{name}.yaml").read_text().splitlines()[1].removeprefix("# ")

    with formatter.section("Names"):
        formatter.write_dl([(name, about(name)) for name in choices(group)])
