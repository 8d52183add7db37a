"""Each expected K follows from a closed form, a named symmetry, or NumPy's matrix rank."""

import numpy as np
import pytest

from aicsel.algebra.design_rank import jacobian
from aicsel.algebra.identifiability import redundancy
from aicsel.algebra.identifiability.analysis import assess_identifiability
from aicsel.algebra.identifiability.redundancy import count_parameters

TIMES = np.arange(1, 13) / 2
DOSES = np.tile([0, 1, 2, 4, 8, 16], 2)
PER_GROUP = "{range: positive, per: group}"


def format_spec(names, observe, sections=""):
    """A name that ends in * has one value for each group."""
    entries = (
        f"{name.rstrip('*')}: {PER_GROUP if name.endswith('*') else 'positive'}"
        for name in names.split()
    )
    sections = sections.replace("; ", "\n")
    return f"parameters: {{{', '.join(entries)}}}\nobserve: {{y: '{observe}'}}\n{sections}"


def count_mean_parameters(collection):
    """Return K without the implicit sigma."""
    return count_parameters(next(collection.iter_models()), collection.datasets[0]) - 1


@pytest.mark.parametrize(
    ("names", "formula", "expected"),
    [
        ("a b k", "a*exp(b - k*t)", 2),
        ("a b k", "a*exp(-k*t) + b*exp(-k*(t - 5))", 2),
        ("a b k j", "a*exp(-k*t) + b*exp(-j*t)", 4),
        ("a b k", "a*b^t*exp(k*t)", 2),
        ("a b c", "a*log(t) + b*log(2*t) + c", 2),
        ("a b n", "a*(t/b)^n", 2),
        ("a b p", "a*sin(t + p) + b*cos(t)", 2),
        ("a b c", "a*sin(t) + b*cos(t) + c", 3),
        ("a b c", "a*sin(2*pi*t) + b*cos(4*pi*t) + c", 1),
        ("a b c", "a*tanh(b*t + c)", 3),
        ("a b k", "a*sinh(k*t) + b*(exp(k*t) - exp(-k*t))", 2),
        ("a b c", "a*log2(t) + b*log10(t) + c*expm1(t)", 2),
        ("a b", "a + b*(-1)^(2*t + 1)", 2),
        ("a b c", "a*erf(b*c*t)", 2),
        ("a b c", "if(t < c, a, b)", 3),  # a threshold counts, although its derivative is zero
        ("a b", "if(t < 100, a, b)", 1),
        ("a b c", "a + b*max(0, t - c)", 3),
        ("a b c", "a*t + b*max(0, t - 2.1) + c*min(t, 2.1)", 2),
        ("a b", "a*dose + b*dose*(dose > 0)", 1),
        ("a e*", "a + e*dose", 6),
        ("a K* n", "a/(1 + (K/dose)^n) + t", 5),  # five doses; K[0] has no effect
        ("a K* n", "a*t/(1 + (K/dose)^n)", 5),
        ("a c*", "a*t/(1 + exp(log(dose) - c))", 6),
        ("a* b*", "a + b*dose", 6),
    ],
)
def test_algebraic_rank(load_collection, names, formula, expected):
    text = format_spec(names, formula, "time: t" if "t" in formula else "")
    collection = load_collection(text, t=TIMES, y=1, dose=DOSES, group=DOSES)
    assert count_mean_parameters(collection) == expected


DECAY = "odes: {x: -k*x}; initial: {x: 1}; "
ORAL = "odes: {g: -a*g, x: a*g - k*x}; initial: {g: 0, x: 0}; "
DYNAMIC_CASES = [
    ("k j", "x", DECAY + "events: {e: {at: 100, set: {k: j}}}", 1),
    ("k j", "x", DECAY + "events: {e: {at: 5.9, set: {k: j}}}", 2),
    ("k j", "x", DECAY + "events: {e: {at: 6, add: {x: j}}}; samples: before", 1),
    ("k j", "x", DECAY + "events: {e: {at: 6, add: {x: j}}}; samples: after", 2),
    ("k j s", "x", DECAY + "events: {e: {at: s, set: {k: j}}}", 3),
    ("k j s", "x", DECAY + "events: {e: {when: x < s, set: {k: j}}}", 3),
    ("k j s r", "x", DECAY + "events: {e: {when: x < s*r, set: {k: j}}}", 3),
    ("k j", "x", "odes: {x: '-if(t < 100, k, j)*x'}; initial: {x: 1}", 1),
    ("k j s", "x", "odes: {x: '-if(t < s, k, j)*x'}; initial: {x: 1}", 3),
    ("a k F V", "x/V", ORAL + "events: {e: {at: 0, every: 2.2, add: {g: F}}}", 3),
    ("a k F V s", "x/V", ORAL + "events: {e: {at: s, add: {g: F}}}", 4),
    ("a k F V", "x/V", ORAL + "events: {e: {at: 0, over: 1.2, add: {g: F}}}", 3),
    ("k n a s", "s*x", "odes: {x: -k*x^n}; initial: {x: a}", 3),
    ("k n a", "x", "odes: {x: -k*x^n}; initial: {x: a}", 3),
    ("k a s", "x", "odes: {x: -k*x}; initial: {x: a}; start: -s", 2),
    ("a b", "x/z", "odes: {x: a*x, z: b*z}; initial: {x: 1, z: 1}", 1),
    ("a k", "x/at(x, 0)", "odes: {x: -k*x}; initial: {x: a}", 1),
    ("k s", "at(x, t + s)", DECAY, 2),
    (
        "a k c",
        "x",
        "odes: {x: a*u - k*x}; initial: {x: c}; define: {u: 0.5}; equilibrate: {u: 1}",
        2,
    ),
    ("a b c", "x", "solve: {x: {equation: a*b*x^2 + c*x = t, range: [0, 100]}}", 2),
]


@pytest.mark.parametrize(("names", "formula", "sections", "expected"), DYNAMIC_CASES)
def test_dynamic_rank(load_collection, monkeypatch, names, formula, sections, expected):
    collection = load_collection(format_spec(names, formula, sections), t=TIMES, y=1)
    assert count_mean_parameters(collection) == expected
    # Beyond the limit on work, the rank may be too high but never too low.
    monkeypatch.setattr(jacobian, "_MAX_EULER_WORK", 0)
    monkeypatch.setattr(redundancy, "find_redundancy", redundancy.find_redundancy.__wrapped__)
    assert count_mean_parameters(collection) >= expected


@pytest.mark.parametrize(
    ("names", "sections", "time", "expected"),
    [
        ("a k", "odes: {x: a*dose - k*x}; initial: {x: 0}", np.inf, 1),
        ("a k", "odes: {x: k*z - a*dose*x, z: a*dose*x - k*z}; initial: {x: 1, z: 0}", np.inf, 1),
        ("a k", "odes: {x: a*dose - k*x}; initial: {x: 0}; start: 0", 3, 1),
        ("a k", "odes: {x: a - k*dose*x}; initial: {x: 0}; start: 0", 3, 2),
        ("e*", "odes: {x: -x*(1 + e^1.5*dose)}; initial: {x: 1}; start: 0", 3, 5),
    ],
)
def test_one_time_in_each_experiment(load_collection, names, sections, time, expected):
    text = format_spec(names, "x", f"experiments: group; {sections}")
    collection = load_collection(text, t=time, y=1, dose=DOSES, group=DOSES)
    assert count_mean_parameters(collection) == expected


def test_columns_that_differ_only_in_tiny_values_are_distinct(load_collection):
    x = np.pi * np.array([1e-40, 1e-30, 1, 2, 3, 4])
    collection = load_collection(
        format_spec("a b", "a*log(x) + b*log(z)"), y=1, x=x, z=x * [2, 5, 1, 1, 1, 1]
    )
    assert count_mean_parameters(collection) == 2


def test_noise_parameters_count_by_rank(load_collection):
    text = format_spec("m a b", "m", "noise: {sigma: a + b*pred}")
    collection = load_collection(text, y=TIMES)
    assert count_parameters(next(collection.iter_models()), collection.datasets[0]) == 2


@pytest.mark.parametrize("seed", range(40))
def test_linear_rank_equals_matrix_rank(load_collection, seed):
    rng = np.random.default_rng(seed)
    row_count, column_count, rank = rng.integers(3, 15), rng.integers(2, 7), rng.integers(1, 7)
    factors = rng.normal(size=(row_count, rank)), rng.normal(size=(rank, column_count))
    if seed % 2:
        factors = tuple(np.round(2 * factor) for factor in factors)
    matrix = factors[0] @ factors[1]
    indices = range(column_count)
    text = format_spec(
        " ".join(f"b{i}" for i in indices), " + ".join(f"b{i}*x{i}" for i in indices)
    )
    collection = load_collection(text, y=1, **{f"x{i}": matrix[:, i] for i in indices})
    assert count_mean_parameters(collection) == np.linalg.matrix_rank(matrix)


@pytest.mark.parametrize(("offset", "scale"), [(0, 1e-30), (2000, 1), (1e12, 1), (0, 1e30)])
@pytest.mark.parametrize(
    ("names", "formula", "sections"),
    [
        ("a b c d e", "a + b*x + c*x^2 + d*x^3 + e*x^4", ""),
        ("a b c s", "b + a*exp(-((x - c)/s)^2)", ""),
        ("a b c s", "b + a*tanh((x - c)/s)", ""),
        ("a k c s", "z*exp(-((x - c)/s)^2)", "odes: {z: -k*z^1.5}; initial: {z: a}"),
    ],
)
def test_verdicts_do_not_depend_on_scale(load_collection, names, formula, sections, offset, scale):
    x = offset + scale * np.array([3, 1, 4, 11, 5, 9, 2, 6, 8, 7, 12, 10])
    collection = load_collection(format_spec(names, formula, sections), t=TIMES, x=x, y=1)
    models = list(collection.iter_models())
    (result,) = assess_identifiability(collection, models, collection.datasets[0], 30)
    assert set(result.verdicts.values()) == {"local"}
    assert count_mean_parameters(collection) == len(names.split())
