"""How a party reads its own file, and what a model remembers of that."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from marketplace.codes import code_key
from marketplace.config.limits import Bound
from marketplace.errors import InputError, explain
from marketplace.records import Frozen
from marketplace.schema import fold

Mark = Literal["point", "comma"]
DateOrder = Literal["day_first", "month_first"]
KINDS = ("categorical", "numeric", "dates", "text")  # the settings that give a column its kind
LISTS = ("ignore", "keep", *KINDS)
_ROLES = ("label", "group", "time", "event", "exposure", "weight")


class Conversion(Frozen):
    """A cell becomes cell * times + plus."""

    times: Bound = 1.0
    plus: Bound = 0.0

    @field_validator("times")
    @classmethod
    def _keeps_values_apart(cls, times: float) -> float:
        if not times:
            raise ValueError("a factor of 0 would make every cell the same")
        return times


class Conventions(Frozen):
    """What the reader found in the file of a study. Columns go by their folded names."""

    decimal: Mark | None = None
    delimiter: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    date_orders: dict[str, DateOrder] = Field(default_factory=dict)
    value_labels: dict[str, dict[str, str]] = Field(default_factory=dict)  # by column and code


class ReadOptions(Frozen):
    """A column that `rename` lists may go by either name elsewhere, and is kept by its new one."""

    label: str | None = None
    ignore: list[str] = Field(default_factory=list)
    keep: list[str] = Field(default_factory=list)
    categorical: list[str] = Field(default_factory=list)
    numeric: list[str] = Field(default_factory=list)
    dates: list[str] = Field(default_factory=list)
    decimal: Mark | None = None
    date_order: DateOrder | None = None
    sheet: str | None = None
    missing: list[str] | None = None
    encoding: str | None = None
    text: list[str] | None = None
    # None leaves these two to be found, and "none" says that there is no such column.
    group: str | None = None
    time: str | Annotated[list[str], Field(min_length=1, max_length=4)] | None = None
    event: str | None = None
    exposure: str | None = None
    weight: str | None = None
    # These line the file up with a study, in this order. A code that becomes None is missing.
    rename: dict[str, Annotated[str, Field(pattern=r"\S")]] = Field(default_factory=dict)
    recode: dict[str, dict[str, str | None]] = Field(default_factory=dict)
    convert: dict[str, Conversion] = Field(default_factory=dict)

    @field_validator("rename", "recode", "convert", mode="before")
    @classmethod
    def _none_is_empty(cls, rules: Any) -> Any:
        return {} if rules is None else rules

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.event is not None and self.exposure is not None:
            raise ValueError("event makes the label a time, and exposure a count; give only one")
        _once("rename has the column", map(fold, self.rename))
        _once("rename gives the name", map(fold, self.rename.values()))
        for name in "recode", "convert":
            _once(f"{name} has the column", (fold(self._renamed(n)) for n in getattr(self, name)))
        for column, codes in self.recode.items():
            _once(f"recode of '{column}' has the code", map(code_key, codes))
        if self.rename:  # It is frozen only from here on.
            fields = (*_ROLES, *LISTS, "recode", "convert")
            self.__dict__.update({name: self._renamed(getattr(self, name)) for name in fields})
            if self.label is None and (label := self._renamed("label")) != "label":
                self.__dict__["label"] = label
        return self

    def _renamed(self, names: Any) -> Any:
        if isinstance(names, dict):
            return {self._renamed(name): rule for name, rule in names.items()}
        if isinstance(names, list):
            return list(map(self._renamed, names))
        if names is None or fold(names) in map(fold, self.rename.values()):
            return names
        return next((new for old, new in self.rename.items() if fold(old) == fold(names)), names)

    @property
    def before(self) -> Conventions:
        """They settle what the file in hand leaves in doubt."""
        return Conventions()

    @property
    def label_in_file(self) -> str:
        return self.in_file(self.label or "label")

    def in_file(self, column: str) -> str:
        """Its name before `rename`."""
        return next((old for old, new in self.rename.items() if fold(new) == fold(column)), column)

    def either_name(self, columns: Iterable[str]) -> set[str]:
        return {fold(name) for column in columns for name in (column, self.in_file(column))}

    def amended(self, values: Mapping[str, Any]) -> Self:
        """As `updated`, but the rules and missing codes that these do not mention stay."""
        rename = values.get("rename", {})
        taken = set(map(fold, [*rename, *rename.values()]))
        kept = {
            old: new for old, new in self.rename.items() if taken.isdisjoint(map(fold, (old, new)))
        }
        more = self.updated({"recode": {}, "convert": {}, **values, "rename": kept | rename})
        recode = {fold(name): own for name, own in self.recode.items()}
        for name, codes in more.recode.items():
            keys, own = set(map(code_key, codes)), recode.get(fold(name), {})
            recode[fold(name)] = {
                c: new for c, new in own.items() if code_key(c) not in keys
            } | codes
        convert = {
            fold(name): own for rules in (self.convert, more.convert) for name, own in rules.items()
        }
        missing = more.missing and list(dict.fromkeys([*(self.missing or ()), *more.missing]))
        return more.updated({"recode": recode, "convert": convert, "missing": missing})

    def updated(self, values: Mapping[str, Any]) -> Self:
        """With these in place of its own. Unlike `model_copy`, it checks them."""
        try:
            return self.model_validate(self.model_dump() | dict(values))
        except ValidationError as error:
            raise InputError(
                f"the rules for reading do not go together: {explain(error)}"
            ) from None


class Remembered(ReadOptions):
    """What a model keeps, so that later files are read as the study's was."""

    conventions: Conventions = Conventions()

    @classmethod
    def of(cls, options: ReadOptions, conventions: Conventions) -> "Remembered":
        return cls(**dict(options) | {"conventions": conventions})

    @property
    def before(self) -> Conventions:
        return self.conventions


def _once(what: str, names: Iterable[str]) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise ValueError(f"{what} '{name}' twice; keep one")
        seen.add(name)
