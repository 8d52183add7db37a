"""The `random` and `correlated` sections, without fitting."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import aicsel
from aicsel.algebra.identifiability.redundancy import find_redundancy
from aicsel.api.loading import load_collection
from aicsel.core.formula import evaluate_formula
from aicsel.core.isomorphism import ModelStructure
from aicsel.core.random_effects import build_typical_model
from aicsel.core.symmetry import Source

DATA = pd.DataFrame(
    [
        {"id": f"s{i}", "arm": "ab"[i % 2], "wt": 50 + i, "t": t, "y": 1 + i + t}
        for i in range(6)
        for t in (1, 2, 4, 7, 11)
    ]
)
DECAY = {
    "data": "data.csv",
    "parameters": {"a": "positive", "k": "positive"},
    "observe": {"y": "a*exp(-k*t)"},
}
ORAL_DOSE = {
    "experiments": "id",
    "parameters": {"ka": "positive", "CL": "positive", "V": "positive", "F": "positive"},
    "odes": {"gut": "-ka*gut", "blood": "F*ka*gut - CL/V*blood"},
    "initial": {"gut": 1, "blood": 0},
    "observe": {"y": "blood/V"},
}


def load_model(base=DECAY, data=DATA, **changes):
    collection = load_collection(base | changes, data=data)
    return list(collection.iter_models())[-1], collection.datasets[0]


def evaluate_prediction(model, **values):
    values = {name.replace("_eta", ".eta"): value for name, value in values.items()}
    return float(evaluate_formula(model.observables["y"].formula, values))


@pytest.mark.parametrize(
    ("bounds", "distribution", "expected"),
    [
        ("positive", None, 0.5 * math.e),
        ([0, 1], None, 0.5 * math.e),
        ("real", None, 1.5),
        ("positive", "normal", 1.5),
        ([0, 2], "logit_normal", 2 / (1 + 3 / math.e)),
        (0.5, None, 0.5 * math.e),
        (0.5, "logit_normal", 1 / (1 + 1 / math.e)),
        (0, None, 1),
    ],
)
def test_effect_acts_on_scale_of_distribution(bounds, distribution, expected):
    effect = {"by": "id"} | ({"distribution": distribution} if distribution else {})
    model, _ = load_model(parameters={"a": bounds}, observe={"y": "a"}, random={"a": effect})
    assert evaluate_prediction(model, a=0.5, a_eta=1) == pytest.approx(expected)


def test_tied_median_does_not_share_effect():
    model, _ = load_model(
        parameters={"a": "positive"},
        define={"b": "a*(wt/70)^0.75"},
        observe={"y": "a + 10*b"},
        random={"a": "id", "b": "id"},
    )
    prediction = evaluate_prediction(model, a=2, wt=70, a_eta=1, b_eta=-1)
    assert prediction == pytest.approx(2 * math.e + 20 / math.e)


def test_fixed_median_keeps_distribution_of_declared_range():
    spec = {"parameters": {"a": "real", "k": "positive"}, "random": {"a": "id"}}
    model, _ = load_model(**spec, models={"fixed": {"parameters": {"a": 3}}})
    assert model.random["a"].distribution == "normal"


def test_assumptions_add_and_remove_effects():
    spec = DECAY | {
        "random": {"a": "id", "k": "id"},
        "correlated": {"both": ["a", "k"]},
        "models": {
            "full": {},
            "uncorrelated": {"correlated": {"both": None}},
            "one": {"random": {"k": None}},
            "constant": {"parameters": {"k": 0}},
            "pooled": {"random": None},
        },
    }
    table = aicsel.check_spec(spec, data=DATA).get_table()
    assert list(map(tuple, table.select_columns("k", "parameters").rows)) == [
        (6, "a;k;noise.sd;a.sd;k.sd;a.corr.k"),
        (5, "a;k;noise.sd;a.sd;k.sd"),
        (4, "a;k;noise.sd;a.sd"),
        (3, "a;noise.sd;a.sd"),
        (3, "a;k;noise.sd"),
    ]


@settings(max_examples=8, deadline=None)
@given(st.sets(st.sampled_from(["ka", "CL", "V", "F"]), min_size=1))
def test_typical_model_is_pooled_model(names):
    spec = DECAY | ORAL_DOSE | {"derive": {"half_life": "log(2)*V/CL", "late": "at(blood, 5)"}}
    model, _ = load_model(spec, random=dict.fromkeys(sorted(names), "id"))
    assert build_typical_model(model).fingerprint == load_model(spec)[0].fingerprint


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"random": {"kk": "id"}}, "no model has a parameter `kk`"),
        ({"random": {"k": "subject"}}, "no column `subject`"),
        ({"random": {"k": "id", "a": "arm"}}, "share one column"),
        ({"random": {"k": {"by": "id", "distribution": "logit_normal"}}}, "two finite bounds"),
        ({"random": {"k": "id"}, "datasets": "id"}, "single label"),
        ({"random": {"k": "id"}, "correlated": {"c": ["a", "k"]}}, "not in `random`"),
        ({"random": {"k": "id"}, "correlated": {"c": ["k", "k"]}}, "listed twice"),
        (
            {"random": {"k": "id", "a": "id"}, "correlated": {"c": ["a", "k"], "d": ["k", "a"]}},
            "in both `c`",
        ),
        (
            {
                "parameters": {"a": "real", "k": "positive"},
                "random": {"a": {"by": "id", "distribution": "lognormal"}},
            },
            "can be negative",
        ),
        (
            {
                "parameters": {"a": 1, "k": {"range": "positive", "per": "id"}},
                "random": {"k": "id"},
            },
            "`per: id`",
        ),
        ({"define": {"b": "k*t"}, "random": {"b": "id"}}, "not a constant"),
        (ORAL_DOSE | {"random": {"gut": "id"}}, "is a state"),
        (ORAL_DOSE | {"experiments": "arm", "random": {"ka": "id"}}, "depends on `id`"),
    ],
)
def test_invalid_effects_are_rejected(changes, message):
    with pytest.raises(aicsel.InputError, match=message):
        load_model(**changes)


def test_missing_label_is_rejected():
    data = DATA.assign(id=np.where(DATA.index == 7, "", DATA["id"]))
    with pytest.raises(aicsel.InputError, match="`id` is empty here"):
        load_model(data=data, random={"k": "id"})


@pytest.mark.parametrize(
    ("formula", "ranges", "random", "is_correlated", "unidentifiable", "deficiency"),
    [
        # log(a b) is normal, so only its mean and its variance matter.
        ("a*b*t", "positive", "a", False, {"a", "b"}, 1),
        ("a*b*t", "positive", "ab", False, {"a", "b", "a.sd", "b.sd"}, 2),
        ("a*b*t", "positive", "ab", True, {"a", "b", "a.sd", "b.sd", "a.corr.b"}, 3),
        # b (a + eta) has mean a b and standard deviation b a.sd.
        ("a*b*t", "real", "a", False, {"a", "b", "a.sd"}, 1),
        # The skewness of a lognormal term separates it from a constant.
        ("(a + b)*t", "positive", "a", False, set(), 0),
        ("(a + b)*t", "real", "a", False, {"a", "b"}, 1),
        ("a + b*t", "real", "ab", True, set(), 0),
    ],
)
def test_k_falls_only_by_certain_redundancy(
    formula, ranges, random, is_correlated, unidentifiable, deficiency
):
    model, dataset = load_model(
        data=DATA[DATA["id"] < "s2"],  # two individuals cannot show a redundancy by themselves
        parameters={"a": ranges, "b": ranges},
        observe={"y": formula},
        random=dict.fromkeys(random, "id"),
        correlated={"both": ["a", "b"]} if is_correlated else None,
    )
    redundancy = find_redundancy(model, dataset)
    assert (redundancy.deficiency, redundancy.unidentifiable) == (deficiency, unidentifiable)


@pytest.mark.parametrize(("correlated", "deficiency"), [(None, 1), ({"c": ["CL", "V"]}, 2)])
def test_bioavailability_effect_is_covariance_of_clearance_and_volume(correlated, deficiency):
    random = dict.fromkeys(["CL", "V", "F"], "id")
    model, dataset = load_model(**ORAL_DOSE, random=random, correlated=correlated)
    assert find_redundancy(model, dataset).deficiency == deficiency


def test_equivalence_and_symmetry_follow_effects():
    def build_structure(*names, **changes):
        model, _ = load_model(
            parameters=dict.fromkeys(["a", "b", "k", "m"], "positive"),
            observe={"y": "a*exp(-k*t) + b*exp(-m*t)"},
            random=dict.fromkeys(names, "id"),
            **changes,
        )
        return ModelStructure(model)

    hashes = [build_structure(*names).canonical_hash for names in ("k", "m", "a", "", "km")]
    correlated = build_structure("k", "m", correlated={"rates": ["k", "m"]})
    assert hashes[0] == hashes[1] and len({*hashes, correlated.canonical_hash}) == 5
    assert build_structure("k").find_symmetries() == []
    pairs = [("a", "b"), ("k", "m"), ("k.sd", "m.sd")]
    expected = {name: Source(other) for pair in pairs for name, other in (pair, pair[::-1])}
    assert correlated.find_symmetries() == [expected]


def test_algebra_commands_name_random_effects():
    spec = DECAY | ORAL_DOSE | {"random": {"CL": "id"}}
    data = pd.concat([DATA, DATA.assign(t=DATA["t"] + 20), DATA.assign(t=DATA["t"] + 40)])
    for command in (aicsel.identify_parameters, aicsel.compute_invariants, aicsel.reject_models):
        reasons = command(spec, data=data).get_table().get_column("reason")
        assert all("random effects" in reason for reason in reasons)


def test_events_and_equilibration_use_individual_values():
    """x rests at u/k, then decays at twice the individual's rate."""
    spec = {
        "parameters": {"k": 0.5, "u": 1},
        "odes": {"x": "u - k*x"},
        "initial": {"x": 0},
        "equilibrate": {},
        "events": {"switch": {"at": 0, "set": {"u": 0, "k": "2*k"}}},
        "observe": {"y": "x"},
        "random": {"k": "id"},
    }
    result = aicsel.simulate_model(spec, at=[0, 1], set={"k.sd": 0.4}, individuals=5)
    start, end = result.to_pandas()["y"].to_numpy().reshape(-1, 2).T
    assert np.ptp(start) > 0.1
    assert end == pytest.approx(start * np.exp(-2 / start), rel=1e-5)
