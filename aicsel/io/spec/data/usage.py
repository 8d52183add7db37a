"""The names that a spec's formulas use, collected before any model is built."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from sympy import Symbol

from aicsel.core.errors import InputError, Location, Notice, suggest_name
from aicsel.core.formula import TIME, parse_label_test
from aicsel.io.spec.blocks import (
    VALUE_SECTIONS,
    BlockEntry,
    BlockSection,
    LookupSpec,
    ObservableSpec,
    ParameterSpec,
    RandomSpec,
    SeriesSpec,
)
from aicsel.io.spec.outline import SpecOutline
from aicsel.io.spec.time_axis import HOUR, ORIGIN


@dataclass(frozen=True)
class NameUsage:
    """Names that may refer to columns, each with the location of its first use."""

    numbers: dict[str, Location]
    labels: dict[str, Location]
    label_tests: dict[Symbol, Location]

    @cached_property
    def names(self) -> set[str]:
        return {*self.numbers, *self.labels}


def collect_name_usage(outline: SpecOutline, entries: Iterable[BlockEntry]) -> NameUsage:
    """Collect the names in `entries` and, transitively, in the definitions that they use."""
    always_declared = _find_always_declared_names(outline)
    unvisited: dict[str, list[BlockEntry]] = {}
    for entry in outline.entries:
        if entry.declares_value:
            unvisited.setdefault(entry.name, []).append(entry)
    usage = NameUsage({}, {}, {})
    queue = list(entries)
    for entry in queue:  # grows during the loop
        if isinstance(entry.value, LookupSpec | RandomSpec):
            usage.labels.setdefault(entry.value.column, entry.location)
        if isinstance(entry.value, ParameterSpec) and entry.value.per:
            usage.labels.setdefault(entry.value.per, entry.location)
        noise = entry.value.noise.values() if isinstance(entry.value, ObservableSpec) else [entry]
        for series in (item for item in noise if isinstance(item.value, SeriesSpec)):
            for column in series.value.columns:
                usage.labels.setdefault(column, series.location)
        for symbol in sorted(entry.symbols - {TIME, ORIGIN, HOUR}, key=str):
            queue += unvisited.pop(symbol.name, [])
            if label_test := parse_label_test(symbol.name):
                usage.labels.setdefault(label_test[0], entry.location)
                usage.label_tests.setdefault(symbol, entry.location)
            elif symbol.name not in always_declared:
                usage.numbers.setdefault(symbol.name, entry.location)
    return usage


def _find_always_declared_names(outline: SpecOutline) -> set[str]:
    """Return the values of the general block that no block removes. They are never columns."""
    removed = {
        entry.name or entry.section
        for block in outline.blocks
        for entry in block
        if entry.value is None
    }
    if not removed.isdisjoint(VALUE_SECTIONS):
        return set()
    general = outline.general_block
    return general.declarations.keys() - general.states.keys() - removed


def check_assigned_names(
    outline: SpecOutline, usage: NameUsage, columns: Iterable[str]
) -> Iterator[Notice]:
    """Check that some model has each name in `initial` and `equilibrate`.

    Each model ignores the names that only other models have, which would hide a misspelling.
    """
    names = {*outline.declarations, *usage.numbers, *columns}
    label_names = usage.labels.keys() - usage.numbers.keys() - outline.declarations.keys()
    for entry in outline.entries:
        name, location = entry.name, entry.location
        if entry.section is BlockSection.INITIAL and name not in outline.state_names:
            message = f"`{name}` has an initial value, but is not a state of any model"
            yield Notice(message, location, suggest_name(name, outline.state_names))
        if entry.section is BlockSection.EQUILIBRATE and name in label_names:
            message = f"`equilibrate` cannot change `{name}`, whose values are labels"
            hint = "change the parameter or the definition that the labels select"
            raise InputError(message, location, hint)
        if entry.section is BlockSection.EQUILIBRATE and name and name not in names:
            message = f"`equilibrate` changes `{name}`, which no model has"
            raise InputError(message, location, suggest_name(name, names))
