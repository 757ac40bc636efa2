"""Users' names: showing them, and finding those that are more likely one typed in two ways than two."""

import re
from collections import defaultdict
from collections.abc import Iterable
from unicodedata import category, normalize

_LEAST_FOR_A_SLIP, _LONGEST = 5, 100
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """With control characters spelled out, so that a name cannot garble the terminal."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def as_word(column: str) -> str:
    """What a column holds, for use in a sentence: `FarmID` and `farm_name` both give "farm"."""
    words = re.split(r"[\s_.]+|(?<=[a-z])(?=[A-Z])", printable(column))
    return " ".join(word for word in map(str.lower, words) if word not in ("", "id", "name", "code", "no"))


def plural(word: str) -> str:
    if re.search("[^aeiou]y$", word):
        return f"{word[:-1]}ies"
    return f"{word}es" if re.search("(s|x|z|ch|sh)$", word) else f"{word}s"


def alike(names: Iterable[str], slips: bool) -> list[list[str]]:
    """Sets of names that differ only in case, width, accents, spaces or punctuation.

    With `slips`, also the pairs of which one is the other's plural, or has one more letter.
    """
    spellings = defaultdict(list)
    for name in sorted(names):
        spellings[_plain(name) or name].append(name)
    found = [group for group in spellings.values() if len(group) > 1]
    for key, group in spellings.items() if slips else ():
        shorter = {key.removesuffix(ending) for ending in ("s", "es") if len(key) - len(ending) > 2}
        if _LEAST_FOR_A_SLIP < len(key) <= _LONGEST:
            shorter |= {key[:at] + key[at + 1 :] for at, letter in enumerate(key) if letter.isalpha()}
        found += [[spellings[other][0], group[0]] for other in sorted(shorter - {key}) if other in spellings]
    return found


def _plain(name: str) -> str:
    """A sign between digits stays, as in 1.1 and 11, and so does a symbol, as in ER+ and ER-."""
    text = re.sub("[\u0300-\u036f]", "", normalize("NFKD", name.casefold()))
    text = re.sub(r"(?<=\d)[\W_]+(?=\d)", "~", text)
    return "".join(letter for letter in text if category(letter)[0] in "LMNS")
