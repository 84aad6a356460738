"""Finding columns by name, whatever their order, letter case or spacing."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from difflib import get_close_matches
from functools import lru_cache

from steadymax.errors import InputError
from steadymax.model.text import canonical, tidy
from steadymax.wording import quoted_list

_SPACING = re.compile(r"[\s_]+|(?<=[^\W\d])[-.](?=[^\W\d])")


def _unspaced(name: str) -> str:
    return _SPACING.sub("", canonical(name))


@lru_cache(maxsize=1 << 16)
def name_key(name: str) -> str:
    """The loosest form in which names match: `Sepal Length`, `sepal_length` and `sepal.length`."""
    return unicodedata.normalize("NFKC", _unspaced(name).casefold())


_FORMS: tuple[Callable[[str], str], ...] = (tidy, lambda name: tidy(name).casefold(), name_key)


def match_columns(wanted: Sequence[str], names: Sequence[str]) -> list[int | None]:
    """Where each wanted column is among `names`, or None. The closest spelling wins."""
    found: list[int | None] = [None] * len(wanted)
    for form in _FORMS:
        asking = _by_form(form, wanted, (at for at, place in enumerate(found) if place is None))
        if not asking:
            break
        free = _by_form(form, names, sorted(set(range(len(names))).difference(found)))
        for key, askers in asking.items():
            places = free.get(key, [])
            if len(places) > 1:
                raise InputError(
                    f"Columns {places[0] + 1} and {places[1] + 1} are both named like "
                    f"{wanted[askers[0]]!r}. Rename or remove one of them."
                )
            if places and len(askers) == 1:
                found[askers[0]] = places[0]
    return found


def find_columns(wanted: Sequence[str], names: Sequence[str], table: str) -> list[int]:
    """As `match_columns`, but a missing column is an error."""
    found = match_columns(wanted, names)
    missing = [name for name, place in zip(wanted, found, strict=True) if place is None]
    if not missing:
        return [place for place in found if place is not None]
    taken = set(found)
    others = [name for at, name in enumerate(names) if at not in taken]
    close = get_close_matches(missing[0], others, n=1, cutoff=0.8)
    raise InputError(
        f"{table} has no column {quoted_list(missing)}"
        + (f" (the nearest is {close[0]!r})" if close else "")
        + f". Its columns are {quoted_list(names, 12)}. Correct the name, or add the column."
    )


def are_numbered(names: Sequence[str]) -> bool:
    """Whether the columns are named 0, 1, 2 and so on, as pandas does when it has no names."""
    return all(name == str(at) for at, name in enumerate(names))


def _by_form(
    form: Callable[[str], str], names: Sequence[str], places: Iterable[int]
) -> dict[str, list[int]]:
    groups = defaultdict(list)
    for at in places:
        groups[form(names[at])].append(at)
    return groups
