"""Translation of a PEtab problem, or of an SBML model alone, to a spec and its data table."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aicsel.core.errors import Notice
from aicsel.core.model import FamilyName
from aicsel.io.petab.data_table import DataTableBuilder, LookupDefinition
from aicsel.io.petab.dynamics import DynamicsTranslator
from aicsel.io.petab.initial_values import InitialValueResolver
from aicsel.io.petab.preequilibration import fix_preequilibration_time
from aicsel.io.petab.problem import PetabExperiment, PetabParameter, PetabProblem
from aicsel.io.petab.variables import VariableClassification
from aicsel.io.petab.yaml_writer import format_spec_yaml
from aicsel.io.sbml.expressions import TIME, Expression, iter_leaves, list_ids, substitute_ids
from aicsel.io.sbml.model import SbmlModel
from aicsel.io.sbml.names import SpecNamespace

SPEC_FILE, DATA_FILE = "spec.yaml", "measurements.csv"

_RANGE_KEYWORDS = {(0.0, math.inf): "positive", (-math.inf, math.inf): "real"}
_SBML_COMMENT = """\
To fit this, add a line `data: FILE`, for a table with a column `time` and one for each
entry of `observe`. Delete the entries that you did not measure. To fix a parameter,
replace its range and guess by a number."""


@dataclass(frozen=True, kw_only=True)
class Translation:
    spec: dict[str, Any]
    data_csv: str = ""  # the content of DATA_FILE; empty for an SBML model alone
    comment: str = ""  # for the top of SPEC_FILE
    notices: Sequence[Notice] = ()
    sources: Sequence[Path] = ()  # the input files, which no output may overwrite

    def render_files(self, source_name: str) -> dict[str, str]:
        """Return the content by file name. The spec is last, so it is written after its data."""
        files = {DATA_FILE: self.data_csv} if self.data_csv else {}
        comment = f"Imported from {source_name!r}.\n{self.comment}"
        return files | {SPEC_FILE: format_spec_yaml(self.spec, comment)}


def translate_petab(problem: PetabProblem) -> Translation:
    translator = _ProblemTranslator(fix_preequilibration_time(problem))
    table = translator.table
    observe = translator.build_observe_section()  # first: the model block lists its lookups
    long_columns = {"name": table.observable_column, "value": table.value_column}
    spec = {
        "title": problem.title,
        "data": {"file": DATA_FILE, "decimal": ".", "long": long_columns},
        "time": table.time_column,
        "experiments": table.experiment_column,
        **translator.build_model_block(),
        "observe": observe,
        "noise": {"correlation": "none"},  # PEtab defines the likelihood of independent errors
    }
    return Translation(
        spec=spec,
        data_csv=table.format_csv(),
        notices=[*problem.notices, *_check_timed_events(problem)],
        sources=problem.sources,
    )


def translate_sbml(model: SbmlModel) -> Translation:
    """Observe every time-varying species, and estimate every parameter with a positive value."""
    excluded_ids = {
        *model.species,
        *model.compartment_ids,
        *model.rate_rules,
        *model.stoichiometry_ids,
    }
    parameters = {
        id_: PetabParameter(
            is_estimated=True,
            lower=0,
            upper=math.inf,
            nominal_value=value,
            location=model.locations[id_],
        )
        for id_, value in model.initial_values.items()
        if isinstance(value, float) and 0 < value < math.inf and id_ not in excluded_ids
    }
    problem = PetabProblem(
        title=model.title, model=model, parameters=parameters, experiments={"": PetabExperiment()}
    )
    translator = _ProblemTranslator(problem)
    varying_ids = list(
        filter(translator.variables.is_time_varying, (*model.species, *model.rate_rules))
    )
    observed_ids = varying_ids or model.species or model.assignment_rules
    spec = {
        "title": model.title,
        **translator.build_model_block(),
        "observe": {name: name for name in map(translator.namespace.get_name, observed_ids)},
        "noise": {"sigma": "separate"},
    }
    return Translation(spec=spec, comment=_SBML_COMMENT)


def serialize_parameter(parameter: PetabParameter) -> Any:
    """Return the YAML value for the `parameters` section."""
    if not parameter.is_estimated:
        return parameter.nominal_value
    if parameter.lower == parameter.upper:
        return parameter.lower
    bounds = (parameter.lower, parameter.upper)
    search_range = _RANGE_KEYWORDS.get(bounds, list(bounds))
    if parameter.nominal_value is None:
        return search_range
    return {"range": search_range, "guess": parameter.nominal_value}


def _check_timed_events(problem: PetabProblem) -> Iterator[Notice]:
    if problem.has_preequilibration:
        for name, event in problem.model.events.items():
            if TIME in iter_leaves(event.trigger):
                yield Notice(
                    f"the trigger of event `{name}` depends on time, which is constant during "
                    "pre-equilibration",
                    event.location,
                )


class _ProblemTranslator:
    def __init__(self, problem: PetabProblem) -> None:
        self._problem = problem
        self.variables = VariableClassification(problem)
        self.namespace = SpecNamespace(problem.collect_ids())
        self.table = DataTableBuilder(problem.measurements, self.namespace)
        self._initial_values = InitialValueResolver(
            problem, self.variables, self.table, self.namespace
        )

    def build_observe_section(self) -> dict[str, Any]:
        section = {}
        for id_, observable in self._problem.observables.items():
            bindings = {
                placeholder_id: self.table.bind_placeholder(id_, placeholder_id, slot)
                for placeholder_id, slot in observable.placeholders.items()
            }
            formula = self.namespace.serialize_formula(substitute_ids(observable.formula, bindings))
            sigma = self.namespace.serialize_formula(substitute_ids(observable.sigma, bindings))
            noise = {"sigma": sigma}
            if observable.family is not FamilyName.NORMAL:
                noise = {"family": observable.family.value, **noise}
            section[self.namespace.get_name(id_)] = {"formula": formula, "noise": noise}
        return section

    def build_model_block(self) -> dict[str, Any]:
        """Return every section of the model except `observe` and `noise`."""
        problem, variables, namespace = self._problem, self.variables, self.namespace
        ordered_ids = list(
            dict.fromkeys([*problem.model.locations, *problem.list_condition_targets()])
        )
        dynamics = DynamicsTranslator(
            problem, variables, self._initial_values, self.table, namespace
        )
        dynamic_sections = dynamics.build_sections(ordered_ids)
        parameters, definitions = self._declare_ids(ordered_ids)
        if dynamics.rate_switch:
            parameters[dynamics.rate_switch] = 1.0
        define_section = {
            namespace.get_name(id_): self._serialize_definition(definition)
            for id_, definition in (definitions | self.table.definitions).items()
        }
        # A volume that cancels from every rate would cause a warning about an unused parameter.
        unused_volume_ids = problem.model.compartment_ids.difference(
            namespace.referenced_ids,
            problem.parameters,
            variables.discrete_states,
            variables.switched_constants,
        )
        parameter_section = {
            namespace.get_name(id_): value
            for id_, value in parameters.items()
            if id_ not in unused_volume_ids
        }
        declarations = {"parameters": parameter_section, "define": define_section}
        return {
            "start": namespace.serialize_formula(self._initial_values.start_time),
            **{key: section for key, section in declarations.items() if section},
            **dynamic_sections,
        }

    def _declare_ids(
        self, ordered_ids: Sequence[str]
    ) -> tuple[dict[str, Any], dict[str, Expression]]:
        """Divide the ids that are not states into parameters (as YAML values) and definitions."""
        problem, variables = self._problem, self.variables
        used_ids = set(list_ids(*problem.iter_formulas()))
        used_ids |= variables.discrete_states | variables.switched_constants
        parameters = {
            id_: serialize_parameter(parameter) for id_, parameter in problem.parameters.items()
        }
        definitions: dict[str, Expression] = {}
        for id_ in ordered_ids:
            if id_ in variables.rules:
                if id_ in used_ids or id_ in problem.model.assignment_rules:
                    definitions[id_] = variables.rules[id_]
            elif id_ in parameters or id_ in variables.states:
                continue
            elif id_ in used_ids or id_ in problem.model.initial_values:
                value = self._resolve_constant(id_)
                if isinstance(value, float):
                    parameters[id_] = value
                elif value != id_:
                    definitions[id_] = value
        return parameters, definitions

    def _resolve_constant(self, id_: str) -> Expression:
        """Return the value of `id_` after any pre-equilibration."""
        if id_ not in self.variables.switched_constants:
            return self._initial_values.resolve_id(id_)
        values = {}
        for name, experiment in self._problem.experiments.items():
            reset = experiment.periods[0].assignments
            if experiment.has_preequilibration and id_ in reset:
                values[name] = reset[id_]
            else:
                values[name] = self._initial_values.resolve_in_experiment(id_, name)
        return self.table.bind_experiment_values(id_, values, is_id=True)

    def _serialize_definition(self, definition: Expression | LookupDefinition) -> Any:
        if not isinstance(definition, LookupDefinition):
            return self.namespace.serialize_formula(definition)
        values = {
            label: self.namespace.serialize_formula(value)
            for label, value in definition.values.items()
        }
        return {"by": definition.column, "values": values}
