"""Diagnostic flags: the reasons to treat a fit with caution."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum, auto
from functools import lru_cache


class FlagKind(StrEnum):
    """The values are those of the `flags` column of a results file."""

    BOUND = auto()
    UNCONFIRMED = auto()
    UNINFORMATIVE = auto()
    UNIDENTIFIABLE = auto()
    INTEGRATORS_DISAGREE = auto()
    AUTOCORRELATED = auto()
    LACK_OF_FIT = auto()
    OVERDISPERSED = auto()
    ALIAS = auto()
    SECOND_OPTIMUM = auto()
    UNDIAGNOSED = auto()
    IMPRECISE = auto()
    EXTERNAL = ""  # text that a user or another program put in the column


@dataclass(frozen=True)
class Flag:
    kind: FlagKind
    argument: str = ""  # the parameter of a BOUND flag, or the text of an EXTERNAL one

    def __str__(self) -> str:
        return ":".join(filter(None, (self.kind, self.argument)))


@lru_cache  # a results file repeats a few flags in every row
def parse_flag(text: str) -> Flag:
    """Invert `str(flag)`. Unknown text is preserved."""
    kind, _, argument = text.partition(":")
    if kind and kind in FlagKind:
        return Flag(FlagKind(kind), argument)
    return Flag(FlagKind.EXTERNAL, text)


def has_flag(flags: Iterable[Flag], kind: FlagKind) -> bool:
    return any(flag.kind is kind for flag in flags)
