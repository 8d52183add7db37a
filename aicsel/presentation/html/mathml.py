"""A model's equations as MathML, which browsers typeset without scripts or network access."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import override

from markupsafe import Markup, escape
from sympy import Expr

from aicsel.core.escaping import escape_control_characters
from aicsel.core.model import EFFECT_SUFFIX, Model
from aicsel.io.spec.description import EquationLine, describe_model
from aicsel.io.spec.printing import GREEK_LETTERS, NAME_COMPONENTS, PRODUCT, FormulaPrinter

_MAX_LINES = 60  # under one heading; about a page

_HEADINGS = {  # by section of the spec
    "odes": "Rates",
    "initial": "Initial values",
    "solve": "Implicit values",
    "define": "Definitions",
    "observe": "Observed",
    "random": "Random effects",
    "derive": "Derived",
}
_OPERATORS = {"or": "∨", "and": "∧", "not": "¬", "<=": "≤", "!=": "≠", "==": "=", "<": "&lt;"}
_GREEK_LETTERS = {name: letter for letter, name in reversed(GREEK_LETTERS.items())}
_THIN_SPACE = '<mspace width="0.2em"/>'
_UPRIGHT_D = '<mi mathvariant="normal">d</mi>'
_MULTILETTER_NAME = re.compile("(<msup><mrow>)?(<msub>)?<mi>[^<]{2}")


@dataclass(frozen=True)
class TypesetEquations:
    lines_by_heading: Mapping[str, Sequence[str]]  # each line is `Markup` or plain text


def typeset_equations(model: Model) -> TypesetEquations:
    lines_by_heading = {}
    for section, group in groupby(describe_model(model), lambda line: line.section):
        lines = list(group)
        typeset_lines: list[str] = [_typeset_line(line) for line in lines[:_MAX_LINES]]
        if omitted_count := len(lines) - len(typeset_lines):
            typeset_lines.append(f"And {omitted_count:,} more, which aicsel check shows.")
        lines_by_heading[_HEADINGS.get(section, section.capitalize())] = typeset_lines
    return TypesetEquations(lines_by_heading)


def _typeset_line(line: EquationLine) -> Markup:
    fragments = line.fragments
    elements: list[str] = []
    if line.section == "odes":
        state, _ = _MathMLPrinter().format_expression(fragments[1])
        numerator, denominator = _UPRIGHT_D + state, _UPRIGHT_D + "<mi>t</mi>"
        elements.append(f"<math>{_format_fraction(numerator, denominator)}</math>")
        fragments = (" = ", fragments[-1])
    for fragment in fragments:
        if isinstance(fragment, str):
            elements.append(escape(escape_control_characters(fragment)))
        else:
            elements += _typeset_terms(fragment)
    return Markup("".join(elements))


def _typeset_terms(formula: Expr) -> Iterator[str]:
    """Yield one <math> element for each term, because browsers never break a line inside one."""
    printer = _MathMLPrinter()
    if formula.is_Add:
        text = FormulaPrinter.format_sum(
            printer, formula
        )  # keeps the top-level signs as plain text
    else:
        text, _ = printer.format_expression(formula)
    first_term, *other_terms = re.split("(?= [+-] )", text)
    yield f"<math>{_convert_signs(first_term)}</math>"
    for term in other_terms:
        # The empty row makes the leading sign a binary operator, with space around it.
        yield f"<wbr><math><mrow/>{_convert_signs(term)}</math>"


def _wrap_in_row(content: str) -> str:
    return f"<mrow>{content}</mrow>"


def _format_fraction(numerator: str, denominator: str) -> str:
    return f"<mfrac>{_wrap_in_row(numerator)}{_wrap_in_row(denominator)}</mfrac>"


def _convert_signs(text: str) -> str:
    return text.replace(" + ", "<mo>+</mo>").replace(" - ", "<mo>−</mo>")


def _format_token(tag: str, text: str) -> str:
    """Spaces become no-break spaces, so that `_convert_signs` finds no sign in user text."""
    content = escape(escape_control_characters(text).replace(" ", "\N{NO-BREAK SPACE}"))
    return f"<{tag}>{content}</{tag}>"


class _MathMLPrinter(FormulaPrinter):
    @override
    def format_expression(self, formula: Expr) -> tuple[str, int]:
        text, precedence = super().format_expression(formula)
        return re.sub("^-", "<mo>−</mo>", text), precedence

    @override
    def format_sum(self, formula: Expr) -> str:
        return _convert_signs(super().format_sum(formula))

    @override
    def format_brackets(self, text: str) -> str:
        return _wrap_in_row(f"<mo>(</mo>{_wrap_in_row(text)}<mo>)</mo>")

    @override
    def format_name(self, name: str) -> str:
        if name.endswith(EFFECT_SUFFIX):
            return (
                f"<msub><mi>η</mi>{_format_token('mtext', name.removesuffix(EFFECT_SUFFIX))}</msub>"
            )
        match = NAME_COMPONENTS.fullmatch(name)
        if not match:
            return _format_token("mi", name)
        stem, suffix, digits, time_argument = match.groups()
        stem = _GREEK_LETTERS.get(stem, stem)
        if len(stem) > 2 and suffix:  # two words, such as half_life, and not a subscript
            return _format_token("mi", name)
        text = _format_token("mi", stem)
        if subscript := suffix or digits:
            text = f"<msub>{text}{_format_token('mtext', subscript)}</msub>"
        return text + (self.format_brackets("<mi>t</mi>") if time_argument else "")

    @override
    def format_label(self, text: str) -> str:
        return _format_token("mtext", f"“{text}”")

    @override
    def format_number(self, text: str) -> tuple[str, int]:
        mantissa, _, exponent = text.replace("inf", "∞").partition("e")
        if not exponent:
            return super().format_number(_format_token("mn", mantissa))
        power = f"<msup><mn>10</mn>{_format_token('mn', exponent.replace('-', '−'))}</msup>"
        return (power if mantissa == "1" else f"<mn>{mantissa}</mn><mo>×</mo>{power}"), PRODUCT

    @override
    def format_infix(self, left: str, operator: str, right: str) -> str:
        return f"{left}<mo>{_OPERATORS[operator]}</mo>{right}"

    @override
    def format_factors(self, factors: list[Expr]) -> str:
        """Separate factors by dots if a name has several letters, where a space is ambiguous."""
        texts = [self.format_operand(factor, PRODUCT) for factor in factors]
        needs_dots = any(_MULTILETTER_NAME.match(text) for text in texts)
        return ("<mo>·</mo>" if needs_dots else _THIN_SPACE).join(texts)

    @override
    def format_fraction(self, numerator: list[Expr], denominator: list[Expr]) -> str:
        top, bottom = (
            self.format_factors(factors)
            if len(factors) > 1
            else self.format_expression(factors[0])[0]
            for factors in (numerator, denominator)
        )
        return _format_fraction(top, bottom)

    @override
    def format_power(self, base: str, exponent: Expr) -> str:
        exponent_text, _ = self.format_expression(exponent)
        return f"<msup>{_wrap_in_row(base)}{_wrap_in_row(exponent_text)}</msup>"

    @override
    def format_call(self, name: str, args: list[str]) -> str:
        arguments = "<mo>,</mo>".join(
            _wrap_in_row("<mn>1</mn>" if argument == "1" else argument) for argument in args
        )
        if name == "sqrt":
            return f"<msqrt>{arguments}</msqrt>"
        if name == "abs":
            return _wrap_in_row(f"<mo>|</mo>{arguments}<mo>|</mo>")
        return _format_token("mi", name) + self.format_brackets(arguments)
