"""The model block: the parsed form of the general model, of an option and of a listed model."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from enum import StrEnum, auto
from functools import cached_property
from typing import Any

from sympy import Expr, Symbol

from aicsel.core.errors import Location
from aicsel.core.model import EffectDistribution
from aicsel.core.reduction import DependencyGraph
from aicsel.io.spec.parsing import Formula
from aicsel.io.spec.sources import TableSource

# Replaces `t` in the `at` of an event that has a file: the time in that file's row.
ROW_TIME = Symbol("t(row)")


class BlockSection(StrEnum):
    """The keys of a model block."""

    PARAMETERS = auto()
    DEFINE = auto()
    SOLVE = auto()
    INPUTS = auto()
    ODES = auto()
    REACTIONS = auto()
    INITIAL = auto()
    START = auto()
    EVENTS = auto()
    SAMPLES = auto()
    EQUILIBRATE = auto()
    OBSERVE = auto()
    NOISE = auto()
    DERIVE = auto()
    RANDOM = auto()
    CORRELATED = auto()


# These sections share one namespace: a name in one overrides the same name in the others.
VALUE_SECTIONS = (
    BlockSection.PARAMETERS,
    BlockSection.DEFINE,
    BlockSection.SOLVE,
    BlockSection.INPUTS,
)
VALUE_NAMESPACE = "values"
# These keys of `noise` describe the sampling, so they outlast a change of family.
CORRELATION_KEYS = ("correlation", "series")
# The keys of `noise` whose values are keywords or columns, not formulas.
NOISE_KEYWORD_KEYS = ("family", *CORRELATION_KEYS)

type EntryKey = tuple[str, str]  # namespace, name


class SigmaSharing(StrEnum):
    """The values of `sigma` that estimate it without a declared parameter."""

    SHARED = auto()
    SEPARATE = auto()


@dataclass(frozen=True)
class ParameterSpec:
    """An estimated parameter. A fixed one is a plain `Formula`."""

    lower: Formula
    upper: Formula
    guess: Formula | None
    per: str | None


@dataclass(frozen=True)
class RandomSpec:
    column: str
    distribution: EffectDistribution | None  # None selects it by the range


@dataclass(frozen=True)
class LookupSpec:
    column: str
    values: Mapping[str, Formula]  # by label


@dataclass(frozen=True)
class UnknownSpec:
    residual: Formula
    lower: Formula
    upper: Formula


@dataclass(frozen=True)
class MeasuredInputSpec:
    column: str
    is_linear: bool
    is_held: bool
    sources: tuple[TableSource, ...]  # empty for a column of the data


@dataclass(frozen=True)
class ReactionSpec:
    stoichiometry: Mapping[str, Expr]  # the net change of each species
    rate: Formula


@dataclass(frozen=True)
class EventSpec:
    timing: Mapping[str, Formula]  # whichever of at, when, every, count and over are present
    add: Mapping[str, Formula]
    set: Mapping[str, Formula]
    initially: bool
    sources: tuple[TableSource, ...]


@dataclass(frozen=True)
class SeriesSpec:
    columns: tuple[str, ...]


@dataclass(frozen=True)
class ObservableSpec:
    formula: Formula
    noise: Mapping[str, BlockEntry]


@dataclass(frozen=True)
class BlockEntry:
    section: BlockSection
    name: str  # "" if the entry applies to the whole section
    value: Any  # a formula, a record of this module or a keyword; None removes the name
    location: Location = field(compare=False)

    @property
    def declares_value(self) -> bool:
        """Whether this names a parameter, a definition, an unknown or an input."""
        return bool(self.name) and self.section in VALUE_SECTIONS

    @property
    def key(self) -> EntryKey:
        return VALUE_NAMESPACE if self.declares_value else self.section, self.name

    @property
    def expressions(self) -> list[Expr]:
        return [formula.expr for formula in iter_formulas(self.value)]

    @cached_property
    def symbols(self) -> set[Symbol]:
        return set().union(*(formula.symbols for formula in iter_formulas(self.value)))


@dataclass(frozen=True)
class ModelBlock:
    entries: Mapping[EntryKey, BlockEntry]

    def __iter__(self) -> Iterator[BlockEntry]:
        return iter(self.entries.values())

    def get_entries(self, section: BlockSection) -> dict[str, BlockEntry]:
        """Return the named entries of `section`."""
        return self._entries_by_section.get(section, {})

    def get_values(self, section: BlockSection, value_type: type = object) -> dict[str, Any]:
        """Return those named values of `section` that are instances of `value_type`."""
        return {
            name: entry.value
            for name, entry in self.get_entries(section).items()
            if isinstance(entry.value, value_type)
        }

    def get_setting(self, section: BlockSection) -> Any:
        """Return the value of `start` or `samples`, or True for `equilibrate`; None if absent."""
        entry = self.entries.get((section, ""))
        return entry and entry.value

    def locate_entry(self, namespace: str, name: str = "") -> Location:
        return self.entries[namespace, name].location

    def locate_first_use(self, symbol: Symbol) -> Location | None:
        locations = [entry.location for entry in self if symbol in entry.symbols]
        return min(locations, key=lambda location: location.line or 0, default=None)

    @property
    def file_location(self) -> Location:
        """The location for an error that concerns no single line."""
        return Location(next(iter(self)).location.file)

    @cached_property
    def states(self) -> dict[str, Location]:
        states = {
            name: entry.location for name, entry in self.get_entries(BlockSection.ODES).items()
        }
        for entry in self.get_entries(BlockSection.REACTIONS).values():
            if entry.value is None:
                continue
            for name, change in entry.value.stoichiometry.items():
                # A catalyst, whose net change is zero, may be a parameter.
                if change or (VALUE_NAMESPACE, name) not in self.entries:
                    states.setdefault(name, entry.location)
        return states

    @cached_property
    def declarations(self) -> dict[str, Location]:
        """The parameters, definitions, unknowns, inputs and states."""
        values = {
            entry.name: entry.location
            for entry in self
            if entry.declares_value and entry.value is not None
        }
        return values | self.states

    @cached_property
    def _entries_by_section(self) -> dict[BlockSection, dict[str, BlockEntry]]:
        sections: dict[BlockSection, dict[str, BlockEntry]] = {}
        for entry in self:
            if entry.name:
                sections.setdefault(entry.section, {})[entry.name] = entry
        return sections


def iter_formulas(value: object) -> Iterator[Formula]:
    """Yield the formulas in the value of an entry, except the `where` filters of its tables."""
    if isinstance(value, Formula):
        yield value
    elif is_dataclass(value):
        for attribute in fields(value):
            yield from iter_formulas(getattr(value, attribute.name))
    elif isinstance(value, Mapping):
        for item in value.values():
            yield from iter_formulas(item)


def build_definition_graph(entries: Iterable[BlockEntry]) -> DependencyGraph:
    """Map each parameter, definition, unknown and input to its formulas."""
    graph: DependencyGraph = {}
    for entry in entries:
        if entry.declares_value:
            graph.setdefault(Symbol(entry.name), []).extend(entry.expressions)
    return graph
