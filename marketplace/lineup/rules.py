"""Proposed rules of a policy's `reading`, and how they join those that it has."""

from collections.abc import Iterable
from typing import Any

from pydantic import Field

from marketplace.codes import code_key
from marketplace.config.reading import Conversion, ReadOptions
from marketplace.files import as_yaml
from marketplace.records import Frozen
from marketplace.schema import fold
from marketplace.wording import escaped, listed
from marketplace.wording.check import short_conversion


class Rule(Frozen):
    reading: dict[str, Any]
    why: str
    sure: bool = True

    @classmethod
    def converting(cls, column: str, rule: Conversion, why: str, sure: bool) -> "Rule":
        reading = {"convert": {column: short_conversion(rule.model_dump())}}
        return cls(reading=reading, why=why, sure=sure)

    @property
    def columns(self) -> set[str]:
        """Those that it is about, by their names before it."""
        return {
            n for own in self.reading.values() for n in ([own] if isinstance(own, str) else own)
        }

    @property
    def text(self) -> str:
        return escaped(as_yaml(self.reading, one_line=True).strip()[1:-1])


class Proposal(Frozen):
    rules: list[Rule] = Field(default_factory=list)
    lacking: list[str] = Field(default_factory=list)  # of the dictionary's columns
    unused: list[str] = Field(default_factory=list)  # of the file's
    fit: float = 0.0  # the evidence that the file has the dictionary's columns
    agreement: float = 0.0  # how strongly they go with the label, as a share of that there
    label: str | None = None  # which column was taken for it and why, if that had to be found

    def remarks(self) -> list[str]:
        return [
            f"{what}: {listed(names)}."
            for what, names in (
                ("The file has no clear match for", self.lacking),
                ("The dictionary has no clear match for", self.unused),
            )
            if names
        ]

    def for_policy(self, reading: ReadOptions) -> str:
        """YAML for a policy that has that `reading` so far. Doubts and evidence are comments."""
        sure, lines = [rule for rule in self.rules if rule.sure], []
        for title, rules in (
            ("Proposed. Check each against what you know of your file:", sure),
            ("In doubt, and so left out:", [rule for rule in self.rules if not rule.sure]),
        ):
            lines += [title] * bool(rules)
            lines += [line for rule in rules for line in (f"  {rule.text}", f"    {rule.why}")]
        lines = [*(lines or ["No rule is proposed."]), *self.remarks()]
        lines += [f"The label is taken to be {self.label}."] * bool(self.label)
        content = with_rules(reading, sure).model_dump(exclude_defaults=True)
        for name, rule in content.get("convert", {}).items():
            content["convert"][name] = short_conversion(rule)
        return "".join(f"# {escaped(line)}\n" for line in lines) + as_yaml({"reading": content})


def with_rules(reading: ReadOptions, rules: Iterable[Rule]) -> ReadOptions:
    """The rules are about the file as `reading` gives it, and so apply after that one's own."""
    for rule in rules:
        own, more = reading.model_dump(), rule.reading
        for old, new in more.get("rename", {}).items():
            source = reading.in_file(old)
            own = (
                reading.model_copy(update={"rename": {}})
                .updated({"rename": {old: new}})
                .model_dump()
            )
            others = {a: b for a, b in reading.rename.items() if a != source}
            own["rename"] = others | ({source: new} if fold(source) != fold(new) else {})
        for name, codes in more.get("recode", {}).items():
            key = next((n for n in own["recode"] if fold(n) == fold(name)), name)
            own["recode"][key] = _recoded_again(own["recode"].get(key, {}), codes)
        for name, then in more.get("convert", {}).items():
            key = next((n for n in own["convert"] if fold(n) == fold(name)), name)
            first, second = Conversion(**own["convert"].get(key, {})), Conversion(**then)
            plus = first.plus * second.times + second.plus
            own["convert"][key] = {"times": first.times * second.times, "plus": plus}
        own["categorical"] += more.get("categorical", [])
        reading = reading.updated(
            own | {role: more[role] for role in ("event", "exposure") if role in more}
        )
    return reading


def _recoded_again(first: dict[str, str | None], then: dict[str, str]) -> dict[str, str | None]:
    later = {code_key(old): new for old, new in then.items()}
    both = {old: new and later.get(code_key(new), new) for old, new in first.items()}
    listed = set(map(code_key, first))
    return both | {old: new for old, new in then.items() if code_key(old) not in listed}
