"""How much two names of a column, or of a code, say that they mean one thing."""

import re
from difflib import SequenceMatcher
from functools import lru_cache

from marketplace.schema import fold

SAME, SYNONYM, SHORTENED, SIMILAR = 6.0, 5.0, 4.5, 2.5
_YES = {"yes", "y", "true", "positive", "pos", "present"}
_NO = {"no", "n", "false", "negative", "neg", "absent", "none"}
_ILL, _WELL = {"ill", "sick", "disease", "diseased", "dead", "died"}, {"well", "healthy", "alive"}
_SYNONYMS = [
    {"sex", "gender"},
    {"label", "target", "outcome", "class", "y", "result", "response", "diagnosis"},
    {"male", "m", "man", "men"},
    {"female", "f", "woman", "women"},
    _YES | {"t"},
    _NO | {"f"},
    {"pulse", "heartrate", "hr"},
    {"weight", "wt", "mass"},
    {"height", "ht", "stature"},
    {"glucose", "bloodsugar", "sugar"},
]
_FILLERS = {"the", "of", "in", "at", "a", "an", "is", "has", "per", "and", "or", "for", "with"}


@lru_cache(10_000)
def words(name: str) -> tuple[str, ...]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name[:200])
    return tuple(re.findall(r"[^\W\d_]+|\d+", fold(spaced)))


def likeness(a: str, b: str) -> float:
    """Evidence, from 0 up to `SAME`."""
    first, second = sorted((words(a), words(b)), key=lambda own: len("".join(own)))
    short, long = "".join(first), "".join(second)
    numbers = [[int(word) for word in own if word.isdecimal()] for own in (first, second)]
    if not short or (all(numbers) and numbers[0] != numbers[1]):  # as in dose1 and dose2
        return 0.0
    if short == long:
        return SAME
    if any({short, long} <= own for own in _SYNONYMS):
        return SYNONYM
    if set(first) - _FILLERS and set(first) <= set(second) and not short.isdecimal():
        return SHORTENED
    if len(short) > 1 and not short.isdecimal() and _abbreviates(short, second):
        return SHORTENED
    if any(set(first) & own and set(second) & own for own in _SYNONYMS[:2]):
        return SIMILAR
    shared = {word for word in set(first) & set(second) - _FILLERS if len(word) > 2}
    return SIMILAR * (bool(shared) or SequenceMatcher(None, short, long).ratio() > 0.7)


def _abbreviates(short: str, long: tuple[str, ...]) -> bool:
    """Whether it consists of the beginnings of those words, as exang does of exercise angina."""
    ends = {0}
    for word in long:
        reach = {
            end + n
            for end in ends
            for n in range(1, len(word) + 1)
            if short.startswith(word[:n], end)
        }
        ends |= reach
    initials = short == "".join(word[0] for word in long)
    return len(short) in ends and (initials or len(short) > 2 or len(long) == 2)


def truth(code: str) -> str | None:
    """The digit that a word such as yes or absent usually becomes."""
    word = "".join(words(code))
    return "1" if word in _YES | _ILL else "0" if word in _NO | _WELL else None
