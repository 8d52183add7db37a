"""The measurements that models are fitted to, with their covariates and schedules."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from aicsel.core.formula import parse_label_test

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Labels = NDArray[np.str_]

_COPY_SEPARATOR = "'"  # between a label and the number of its copy


@dataclass(frozen=True, kw_only=True, eq=False)
class Columns:
    """The columns that some model uses, as numbers (NaN if missing), as labels, or as both."""

    numbers: Mapping[str, Floats] = field(default_factory=dict)
    labels: Mapping[str, Labels] = field(default_factory=dict)

    def __contains__(self, name: str) -> bool:
        if label_test := parse_label_test(name):
            column, _ = label_test
            return column in self.labels
        return name in self.numbers

    def __getitem__(self, name: str) -> Floats:
        """Return the values of a formula's symbol: a numeric column, or a label test as 0 or 1."""
        if label_test := parse_label_test(name):
            column, label = label_test
            return (self.labels[column] == label).astype(float)
        return self.numbers[name]

    def take_rows(self, rows: Integers) -> Columns:
        return Columns(
            numbers={name: values[rows] for name, values in self.numbers.items()},
            labels={name: values[rows] for name, values in self.labels.items()},
        )

    def list_arrays(self) -> list[np.ndarray]:
        """Return the name and the values of each column, in a canonical order for hashing."""
        columns = [*sorted(self.numbers.items()), *sorted(self.labels.items())]
        return [array for name, values in columns for array in (np.array(name), values)]


@dataclass(frozen=True, kw_only=True, eq=False)
class Schedule:
    """The table of an event or of a measured input. An input's times are in the column `t`."""

    columns: Columns
    rows: Mapping[str, Integers]  # row indices by experiment; an unlisted one has no rows


@dataclass(frozen=True, kw_only=True, eq=False)
class Dataset:
    """Parallel arrays of shape (n_measurements,). Missing measurements are excluded."""

    name: str = ""  # empty if the spec has no `datasets`
    observable: Labels
    value: Floats  # NaN in a row that only requests a prediction
    censored: Integers  # -1 for `<value`, 1 for `>value`, else 0
    time: Floats  # inf for a steady state; 0 if there is no time column
    experiment: Labels  # "" if the spec has no `experiments`
    columns: Columns = field(default_factory=Columns)
    schedules: Mapping[str, Schedule] = field(default_factory=dict)
    # The binomial trials of each row, and 1 for other rows. None if no model has binomial noise.
    trials: Floats | None = None
    # Label columns that no model uses. The test of independence tries them as series.
    unused_labels: Columns = field(default_factory=Columns)

    def __len__(self) -> int:
        return len(self.value)

    @property
    def sample_size(self) -> int:
        """N: the number of measurements, in which a binomial row counts as its trials."""
        is_measured = np.isfinite(self.value)
        return int((is_measured if self.trials is None else self.trials[is_measured]).sum())

    def take_rows(self, rows: Integers) -> Self:
        return replace(
            self,
            observable=self.observable[rows],
            value=self.value[rows],
            censored=self.censored[rows],
            time=self.time[rows],
            experiment=self.experiment[rows],
            columns=self.columns.take_rows(rows),
            trials=None if self.trials is None else self.trials[rows],
            unused_labels=self.unused_labels.take_rows(rows),
        )

    def take_copies(self, rows: Integers, copy_numbers: Integers) -> Self:
        """Take `rows`. Those with a copy number above 0 form new experiments, with equal inputs."""
        dataset = self.take_rows(rows)
        names = format_copy_labels(dataset.experiment, copy_numbers)
        originals = dict(zip(names.tolist(), dataset.experiment.tolist(), strict=True))
        schedules = {
            key: replace(
                schedule,
                rows={
                    name: schedule.rows[original]
                    for name, original in originals.items()
                    if original in schedule.rows
                },
            )
            for key, schedule in self.schedules.items()
        }
        return replace(dataset, experiment=names, schedules=schedules)

    def assign_labels(self, column: str, labels: Labels) -> Self:
        columns = replace(self.columns, labels={**self.columns.labels, column: labels})
        return replace(self, columns=columns)

    @cached_property
    def data_id(self) -> str:
        """An order-independent hash of the values. Comparable likelihoods have the same one."""
        order = np.lexsort((self.censored, self.value))
        # The prefix stops spreadsheets from parsing it as a number; + 0.0 normalizes -0.0.
        return "d" + _hash_arrays([self.value[order] + 0.0, self.censored[order]])[:11]

    @cached_property
    def fingerprint(self) -> str:
        """A hash of everything that a fit depends on. It keys the cache and seeds searches."""
        arrays = [self.observable, self.value, self.censored, self.time, self.experiment]
        arrays += self.columns.list_arrays() + self.unused_labels.list_arrays()
        arrays += [] if self.trials is None else [self.trials]
        for name, schedule in sorted(self.schedules.items()):
            arrays += [np.array([name, *schedule.rows]), *schedule.rows.values()]
            arrays += schedule.columns.list_arrays()
        return _hash_arrays(arrays)

    @cached_property
    def design_id(self) -> str:
        """The `fingerprint` without the measured values, and without `unused_labels`."""
        return replace(self, value=np.isnan(self.value) + 0.0, unused_labels=Columns()).fingerprint


def format_copy_labels(labels: Labels, copy_numbers: Integers) -> Labels:
    """Return `a` for copy 0 of label `a`, `a'1` for copy 1, and so on."""
    return np.where(copy_numbers > 0, labels + _COPY_SEPARATOR + copy_numbers.astype(str), labels)


def strip_copy_number(label: str) -> str:
    """Return `a` for `a'1`."""
    return label.rpartition(_COPY_SEPARATOR)[0]


def _hash_arrays(arrays: Iterable[np.ndarray]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
    return digest.hexdigest()[:32]
