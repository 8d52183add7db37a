"""The commented YAML text of a starter spec."""

import json
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, timedelta
from pathlib import PurePath

from aicsel.core.escaping import escape_control_characters
from aicsel.core.random_effects import MIN_INDIVIDUALS
from aicsel.io.generator.column_roles import ColumnRoles, TimeVariable
from aicsel.io.generator.templates import Bounds, ObservableTemplates, build_templates
from aicsel.io.tables.times import TimeKind

# More group-specific baselines than this would make the first fit slow.
_MAX_GROUP_BASELINES = 12
# AICc requires N >= K + 2, and every observable has a baseline and a sigma.
_MIN_MEASUREMENT_COUNT = 4
_MAX_LISTED_HEADERS = 20  # in the comment on unused columns
_COMMENT_WIDTH = 100
_EPOCH = date(1970, 1, 1)  # dates are read as days since then
_TIME_UNIT_COMMENTS = {
    TimeKind.DATE: "  # dates count in days",
    TimeKind.DURATION: "  # h:mm:ss counts in hours",
}


def format_starter_spec(
    roles: ColumnRoles, data_path: str, region: Mapping[str, str | None] = frozendict()
) -> str:
    """Return a spec that can be fitted without edits. `data_path` is relative to the spec.

    `region` has the keys of `data` that select part of the file.
    """
    templates = [build_templates(observable, roles) for observable in roles.observables]
    sections = [
        _wrap_comment(
            "A starter spec that can be fitted without edits. The roles of the columns are "
            "inferred: check them, and replace the simple curves by your own hypotheses. "
            "`aicsel check` shows the equations, and `aicsel fit` ranks the models."
        ),
        [f"title: {_format_flow_yaml(PurePath(data_path).stem)}"],
        _iter_data_lines(roles, data_path, region),
        _iter_base_model_lines(roles, templates),
        _iter_noise_lines(roles),
        _iter_assumption_lines(roles, templates),
    ]
    return "\n\n".join("\n".join(lines) for lines in sections) + "\n"


def _iter_data_lines(
    roles: ColumnRoles, data_path: str, region: Mapping[str, str | None]
) -> Iterator[str]:
    headers_by_alias = {alias: header for header, alias in roles.identifiers.aliases.items()}
    options = {"file": data_path, **region, "columns": headers_by_alias, **roles.data_options}
    options = {key: value for key, value in options.items() if value}
    yield "# The path is relative to this file."
    if list(options) == ["file"]:
        yield f"data: {_format_flow_yaml(data_path)}"
    else:
        yield "data:"
        yield from (f"  {key}: {_format_flow_yaml(value)}" for key, value in options.items())
    if "where" in options:
        yield "# Dose rows are excluded. To apply the doses, add `events`."
    if roles.unused_headers:
        header_list = ", ".join(roles.unused_headers[:_MAX_LISTED_HEADERS])
        yield from _wrap_comment(f"Unused columns: {header_list}.")
    if roles.time:
        yield f"time: {roles.time.name}{_TIME_UNIT_COMMENTS.get(roles.time.kind, '')}"
        yield f"start: {_format_start_time(roles.time)}  # time of `initial`"
    if roles.group_name:
        yield "# Each value of this column is one series. To rank them separately, use `datasets`."
        yield f"experiments: {roles.group_name}"
        if roles.group_count >= MIN_INDIVIDUALS:
            yield "# For individuals that differ by chance, name the parameters that vary:"
            yield f"# random: {{PARAMETER: {roles.group_name}}}"


def _format_start_time(time: TimeVariable) -> str:
    start_time = min(time.values)
    if time.kind is TimeKind.DATE:
        return (_EPOCH + timedelta(days=start_time // 1)).isoformat()
    return repr(start_time).removesuffix(".0")


def _iter_base_model_lines(
    roles: ColumnRoles, templates: Sequence[ObservableTemplates]
) -> Iterator[str]:
    yield "# Shared by all models. A parameter is a range to search, `positive`, `real`, or fixed."
    yield "parameters:"
    for template in templates:
        yield f"  {template.baseline_name}: {_format_bounds(template.baseline_bounds)}"
    if roles.time:
        yield "initial:"
        yield from (f"  {template.name}: {template.baseline_name}" for template in templates)
        yield "observe:  # data column: formula"
        yield from (f"  {template.name}: {template.name}" for template in templates)


def _iter_noise_lines(roles: ColumnRoles) -> Iterator[str]:
    yield "# Or lognormal, if errors grow with the value; for counts, poisson or negative_binomial."
    if len(roles.observables) == 1:
        yield "noise: {family: normal}"
    else:
        yield "noise: {family: normal, sigma: separate}  # a sigma for each column"


def _iter_assumption_lines(
    roles: ColumnRoles, templates: Sequence[ObservableTemplates]
) -> Iterator[str]:
    measurement_count = min(len(observable.values) for observable in roles.observables)
    max_extra_parameters = max(measurement_count - _MIN_MEASUREMENT_COUNT, 0)
    yield "# Every combination of options is a model."
    yield "assumptions:"
    yield "  shape:"
    for option, curve in templates[0].curves.items():
        suits_all_observables = all(option in template.curves for template in templates)
        if not suits_all_observables or len(curve.parameters) > max_extra_parameters:
            continue
        yield f"    {option}:"
        if curve.parameters:
            yield "      parameters:"
        for template in templates:
            for name, bounds in template.curves[option].parameters.items():
                yield f"        {name}: {_format_bounds(bounds)}"
        yield "      odes:" if roles.time else "      observe:"
        for template in templates:
            yield f"        {template.name}: {template.curves[option].formula}"
    baseline_count = roles.group_count * len(templates)
    if 1 < roles.group_count < max_extra_parameters and baseline_count <= _MAX_GROUP_BASELINES:
        yield "  groups:"
        yield "    alike: {}"
        yield "    apart:  # any other parameter can take `per` in the same way"
        yield "      parameters:"
        for template in templates:
            search_range = _format_bounds(template.baseline_bounds)
            entry = f"{{range: {search_range}, per: {roles.group_name}}}"
            yield f"        {template.baseline_name}: {entry}"


def _format_bounds(bounds: Bounds) -> str:
    """Format as a YAML list, rounded to two significant digits."""
    lower, upper = (float(f"{bound:.2g}") for bound in bounds)
    return f"[{lower:g}, {upper:g}]"


def _wrap_comment(text: str) -> list[str]:
    return textwrap.wrap(
        escape_control_characters(text), _COMMENT_WIDTH, initial_indent="# ", subsequent_indent="# "
    )


def _format_flow_yaml(value: object) -> str:
    """Format on one line. Strings other than identifiers and simple paths are quoted."""
    if isinstance(value, Mapping):
        items = (f"{key}: {_format_flow_yaml(item)}" for key, item in value.items())
        return "{" + ", ".join(items) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_format_flow_yaml, value)) + "]"
    text = str(value)
    if re.fullmatch(r"(\.\./|/)*[^\W\d][\w./-]*", text) and text.lower() != "null":
        return text
    return json.dumps(text, ensure_ascii=not text.isprintable())
