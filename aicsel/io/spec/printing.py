"""Formatting of formulas as LaTeX, and as spec text that parses back to the same formula."""

import re
from decimal import Decimal

import sympy
from sympy import Expr, S

from aicsel.core.formula import (
    EQUILIBRATING,
    Equal,
    Less,
    LessEqual,
    LogicalAnd,
    LogicalOr,
    Not,
    parse_label_test,
)
from aicsel.core.model import EFFECT_SUFFIX
from aicsel.io.spec.parsing import FUNCTIONS, LOG_OF_TEN

# Precedence levels, from the loosest to the tightest.
OR, AND, NOT, COMPARISON, SUM, PRODUCT, POWER, ATOM = range(8)
type _Formatted = tuple[str, int]  # the text, and the precedence of its outermost operator

_INFIX_OPERATORS = {
    LogicalOr: ("or", OR),
    LogicalAnd: ("and", AND),
    Less: ("<", COMPARISON),
    LessEqual: ("<=", COMPARISON),
    Equal: ("==", COMPARISON),
}
_LOG10 = sympy.Function("log10")
_FUNCTION_NAMES = {function: name for name, function in FUNCTIONS.items()} | {_LOG10: "log10"}
# K/4 is printed as a fraction, but K/5 as 0.2*K.
_MAX_UNIT_FRACTION_DENOMINATOR = 4

# In Unicode order. LaTeX has no command for omicron, which is `o` here.
_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi o pi rho varsigma "
    "sigma tau upsilon phi chi psi omega"
)
# Greek letter -> the name of its LaTeX command.
GREEK_LETTERS = {
    chr(ord("α") + i): name for i, name in enumerate(_GREEK_NAMES.split()) if name != "o"
}
GREEK_LETTERS |= {capital: GREEK_LETTERS[capital.lower()].title() for capital in "ΓΔΘΛΞΠΣΦΨΩ"} | {
    "µ": "mu"
}
# Groups: the stem, a subscript after `_`, a subscript of digits, and a discrete state's `(t)`.
NAME_COMPONENTS = re.compile(r"([^\W\d_]+)(?:_(\w+)|(\d+))?(\(t\))?")

_LATEX_OPERATORS = {
    "or": r"\lor", "and": r"\land", "not": r"\lnot",
    "<": "<", "<=": r"\le", "==": "=", "!=": r"\ne",
}  # fmt: skip
_LATEX_ESCAPES = (
    {"\\": r"\backslash{}", "^": r"\hat{}", "~": r"\sim{}"}
    | {character: "\\" + character for character in "#$%&_{} "}
    | {letter: rf"{{\{name}}}" for letter, name in GREEK_LETTERS.items()}
)


def to_text(formula: Expr) -> str:
    return FormulaPrinter().format_expression(sympy.sympify(formula, strict=True))[0]


def to_latex(formula: Expr) -> str:
    return _LatexPrinter().format_expression(sympy.sympify(formula, strict=True))[0]


def format_latex_text(text: str) -> str:
    """Format `text` upright, for LaTeX math mode."""
    return rf"\mathrm{{{_escape_latex(text)}}}"


class FormulaPrinter:
    """Formats a formula as spec text, with the fewest brackets.

    A subclass changes the notation by overriding the methods under "Notation".
    """

    def format_expression(self, formula: Expr) -> _Formatted:
        formula = _restore_log10(formula)
        if formula.is_Symbol:
            if label_test := parse_label_test(formula.name):
                column, label = label_test
                return self.format_infix(
                    self.format_name(column), "==", self.format_label(label)
                ), COMPARISON
            return self.format_name(
                "equilibrating" if formula == EQUILIBRATING else formula.name
            ), ATOM
        if formula.is_Add:
            return self.format_sum(formula), SUM
        if _has_minus_sign(formula):
            return "-" + self.format_operand(-formula, PRODUCT), SUM
        if formula.is_Number and (text := _format_decimal(formula)):
            return self.format_number(text)
        if formula.is_Mul or formula.is_Rational or _is_negative_power(formula):
            return self._format_product(formula), PRODUCT
        if formula.is_Pow:
            if formula.exp == S.Half:
                return self.format_call("sqrt", [self.format_expression(formula.base)[0]]), ATOM
            return self.format_power(self.format_operand(formula.base, ATOM), formula.exp), POWER
        if formula is S.Exp1:
            return self.format_call("exp", ["1"]), ATOM
        if formula is S.Pi:
            return self.format_name("pi"), ATOM
        return self._format_operation(formula)

    def format_operand(self, formula: Expr, min_precedence: int) -> str:
        """Format `formula`, in brackets if its precedence is below `min_precedence`."""
        text, precedence = self.format_expression(formula)
        return text if precedence >= min_precedence else self.format_brackets(text)

    def format_sum(self, formula: Expr) -> str:
        first, *others = sorted(formula.args, key=_get_term_sort_key)
        text = self.format_operand(first, SUM)
        for term in others:
            if _has_minus_sign(term):
                text += f" - {self.format_operand(-term, PRODUCT)}"
            else:
                text += f" + {self.format_operand(term, PRODUCT)}"
        return text

    def _format_product(self, formula: Expr) -> str:
        numerator, denominator = [], []
        for factor in sorted(sympy.Mul.make_args(formula), key=_get_factor_sort_key):
            if _is_reciprocal_of_decimal(factor):
                denominator.append(1 / factor)
            elif _is_shown_as_fraction(factor, formula):
                if factor.p != 1:
                    numerator.append(S(factor.p))
                denominator.append(S(factor.q))
            elif _is_negative_power(factor):
                denominator.append(factor.base if factor.exp == -1 else factor.base**-factor.exp)
            else:
                numerator.append(factor)
        if denominator:
            return self.format_fraction(numerator or [S.One], denominator)
        return self.format_factors(numerator)

    def _format_operation(self, formula: Expr) -> _Formatted:
        if isinstance(formula, Not):
            operand = formula.args[0]
            if isinstance(operand, Equal):
                left, right = (self.format_operand(arg, SUM) for arg in operand.args)
                return self.format_infix(left, "!=", right), COMPARISON
            return self.format_infix("", "not", self.format_operand(operand, SUM)).lstrip(), NOT
        if type(formula) in _INFIX_OPERATORS:
            operator, precedence = _INFIX_OPERATORS[type(formula)]
            left, right = (self.format_operand(arg, precedence + 1) for arg in formula.args)
            return self.format_infix(left, operator, right), precedence
        if type(formula) not in _FUNCTION_NAMES:
            raise ValueError(f"the spec language cannot express {formula}")
        args = [self.format_expression(arg)[0] for arg in formula.args]
        return self.format_call(_FUNCTION_NAMES[type(formula)], args), ATOM

    # Notation

    def format_brackets(self, text: str) -> str:
        return f"({text})"

    def format_name(self, name: str) -> str:
        return name

    def format_label(self, text: str) -> str:
        return f"'{text}'" if '"' in text else f'"{text}"'

    def format_number(self, text: str) -> _Formatted:
        return text, ATOM

    def format_infix(self, left: str, operator: str, right: str, /) -> str:
        return f"{left} {operator} {right}"

    def format_factors(self, factors: list[Expr]) -> str:
        return "*".join(self.format_operand(factor, PRODUCT) for factor in factors)

    def format_fraction(self, numerator: list[Expr], denominator: list[Expr], /) -> str:
        divisor = self.format_factors(denominator)
        if len(denominator) > 1:
            divisor = self.format_brackets(divisor)
        return f"{self.format_factors(numerator)}/{divisor}"

    def format_power(self, base: str, exponent: Expr) -> str:
        return f"{base}^{self.format_operand(exponent, ATOM)}"

    def format_call(self, name: str, args: list[str]) -> str:
        return name + self.format_brackets(", ".join(args))


class _LatexPrinter(FormulaPrinter):
    def format_brackets(self, text: str) -> str:
        return rf"\left({text}\right)"

    def format_name(self, name: str) -> str:
        if name.endswith(EFFECT_SUFFIX):
            return rf"\eta_{{{format_latex_text(name.removesuffix(EFFECT_SUFFIX))}}}"
        match = NAME_COMPONENTS.fullmatch(name)
        if not match:
            return format_latex_text(name)
        stem, subscript, suffix = match[1], match[2] or match[3], match[4] or ""
        if stem in GREEK_LETTERS.values():
            text = "\\" + stem
        elif len(stem) == 1:
            text = _escape_latex(stem)
        else:
            text = rf"\mathit{{{_escape_latex(stem)}}}"
        if subscript:
            text += f"_{{{format_latex_text(subscript)}}}"
        return text + suffix

    def format_label(self, text: str) -> str:
        return rf"\mathtt{{{_escape_latex(text)}}}"

    def format_number(self, text: str) -> _Formatted:
        mantissa, _, exponent = text.partition("e")
        if exponent:
            return rf"{mantissa} \times 10^{{{exponent}}}", PRODUCT
        return text.replace("inf", r"\infty"), ATOM

    def format_infix(self, left: str, operator: str, right: str, /) -> str:
        return f"{left} {_LATEX_OPERATORS[operator]} {right}"

    def format_factors(self, factors: list[Expr]) -> str:
        return r" \, ".join(self.format_operand(factor, PRODUCT) for factor in factors)

    def format_fraction(self, numerator: list[Expr], denominator: list[Expr], /) -> str:
        top, bottom = (
            self.format_factors(factors)
            if len(factors) > 1
            else self.format_expression(factors[0])[0]
            for factors in (numerator, denominator)
        )
        return rf"\frac{{{top}}}{{{bottom}}}"

    def format_power(self, base: str, exponent: Expr) -> str:
        return f"{{{base}}}^{{{self.format_expression(exponent)[0]}}}"

    def format_call(self, name: str, args: list[str]) -> str:
        if name == "sqrt":
            return rf"\sqrt{{{args[0]}}}"
        if name == "abs":
            return rf"\left|{args[0]}\right|"
        return super().format_call(rf"\mathrm{{{name}}}", args)


def _format_decimal(value: Expr) -> str | None:
    """Format `value` as a short decimal or an integer. Return None if neither is exact."""
    text = repr(float(value)).removesuffix(".0")
    if value.is_Rational and Decimal(text) != Decimal(value.p) / value.q:
        return str(value.p) if value.q == 1 else None
    return re.sub(r"e\+?(-?)0*", r"e\1", text)


def _restore_log10(formula: Expr) -> Expr:
    """Undo the parser's rewriting of log10(x) as log(x)/2.30258..."""
    coefficient = formula.as_coeff_Mul()[0]
    if coefficient.is_Rational and (coefficient * LOG_OF_TEN).q < coefficient.q:
        for factor in formula.args:
            if isinstance(factor, sympy.log):
                others = (other for other in formula.args if other is not factor)
                return sympy.Mul(*others, LOG_OF_TEN, _LOG10(*factor.args))
    return formula


def _has_minus_sign(formula: Expr) -> bool:
    coefficient = formula.as_coeff_Mul()[0]
    return coefficient.is_Number and float(coefficient) < 0


def _get_term_sort_key(term: Expr) -> tuple[bool, bool]:
    """Positive terms come first. Constants come last, except the 1 of `1 + x`."""
    return _has_minus_sign(term), term.is_Number and term is not S.One


def _get_factor_sort_key(factor: Expr) -> int:
    """Numbers come first, then lowercase names, which are conventionally rate constants."""
    if factor.is_Number:
        return 0
    return 1 if factor.is_Symbol and factor.name[0].islower() else 2


def _is_negative_power(formula: Expr) -> bool:
    return formula.is_Pow and formula.exp.is_Number and _has_minus_sign(formula.exp)


def _is_reciprocal_of_decimal(factor: Expr) -> bool:
    """Whether `factor` is shortest as a division by a decimal, as in x/0.693."""
    if not factor.is_Rational or factor.p % 10 or _format_decimal(factor):
        return False
    return _format_decimal(1 / factor) is not None


def _is_shown_as_fraction(factor: Expr, product: Expr) -> bool:
    if not factor.is_Rational or factor.q == 1:
        return False
    is_unit_fraction = factor.p == 1 and factor.q <= _MAX_UNIT_FRACTION_DENOMINATOR
    return _format_decimal(factor) is None or (product.is_Mul and is_unit_fraction)


def _escape_latex(text: str) -> str:
    printable = filter(str.isprintable, text)
    return "".join(_LATEX_ESCAPES.get(character, character) for character in printable)
