"""Both integrators against an independent small-step one, on random models with pulses and events.

python benchmarks/differential.py [FIRST_SEED [MODEL_COUNT]]

The reference evaluates the formulas' text in plain Python, and shares no code with aicsel. The
exit status is 1 if any integration fails or disagrees with it.
"""

import math
import random
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from aicsel.io.spec.loading import load_spec
from aicsel.simulation.kernel.arguments import Accuracy
from aicsel.simulation.simulator import (
    REFERENCE_ACCURACY,
    REPORT_ACCURACY,
    SimulationError,
    Simulator,
)

MODEL_COUNT = 560
ACTIVE_DURATION = 10  # every pulse and event of a model with a late sample occurs before this time
# From this seed on, models have so many samples that the steps pass over them.
FIRST_DENSE_SEED, DENSE_SAMPLE_COUNT = 500, 500
# The reference takes at least 4 steps in the narrowest pulse, and controls its error as well.
MAX_STEP, STEP_TOLERANCE, MIN_STEP = 0.002, 1e-9, 1e-10
LATE_STEP_GROWTH = 0.01  # per unit of time after ACTIVE_DURATION
# By name: the accuracy, whether to use `solve_ivp`, and the error that counts as a disagreement,
# relative to the largest output. A missed pulse changes an output by far more than that.
INTEGRATIONS = {
    "kernel": (REPORT_ACCURACY, False, 1e-4),
    "solve_ivp": (REFERENCE_ACCURACY, True, 1e-4),
    "kernel at rtol 1e-6": (Accuracy(rtol=1e-6, atol_factor=1e-3, max_steps=20_000), False, 2e-2),
}
FUNCTIONS: dict[str, Any] = {
    **{name: getattr(math, name) for name in ("sin", "cos", "tanh", "erf", "atan", "log", "sqrt")},
    "exp": lambda x: math.exp(min(x, 700)),
    "select": lambda condition, if_true, if_false: if_true if condition else if_false,
}


class Clock(NamedTuple):
    """The variable on which the pulses depend."""

    name: str
    states: dict[str, tuple[float, str]]  # the initial value and the rate of each
    center_range: tuple[float, float]  # values that it passes, or turns back just after
    is_periodic: bool = False


CLOCKS = [
    Clock("t", {}, (1, 8)),
    Clock("u", {"u": (1, "1")}, (2, 9)),
    Clock("u", {"u": (9, "-0.2*u")}, (2.5, 7)),
    Clock("u", {"u": (0.5, "0.6*u*(1 - u/9)")}, (2, 7)),
    Clock("u", {"u": (1, "v"), "v": (2, "-0.5")}, (4.7, 4.99)),  # a parabola that peaks at 5
    Clock("u", {"u": (3, "v"), "v": (2, "3 - u")}, (4.6, 4.99), is_periodic=True),
    Clock("(3 + 2*sin(t))", {}, (2, 4.99), is_periodic=True),
]
# Of the clock u, with center c and width w.
WINDOWS = [
    "abs({u} - {c}) < {w}",
    "({u} - {c})^2 < {w}^2",
    "{u}^2 - 2*{c}*{u} + {c}^2 < {w}^2",
    "({u} > {c} - {w} and {u} < {c} + {w})",
    "exp(-(({u} - {c})/{w})^2) > 0.5",
    "min({u} - {c} + {w}, {c} + {w} - {u}) > 0",
]
PULSES = [
    *(f"if({window}, 1, 0)" for window in WINDOWS),
    "exp(-({u} - {c})^2/(2*{w}^2))",
    "exp(-abs({u} - {c})/{w})",
    "exp(-(({u} - {c})/{w})^8)",
    "exp(-(log(max({u}, 0.01)/{c})*{c}/{w})^2)",
    "1/(1 + (({u} - {c})/{w})^6)",
    "(1 - tanh(({u} - {c})/{w})^2)",
    "(tanh(2*({u} - {c} + {w})/{w}) - tanh(2*({u} - {c} - {w})/{w}))",
    "(erf(({u} - {c} + {w})/{w}) - erf(({u} - {c} - {w})/{w}))",
    "1/(1 + exp(3*({c} - {w} - {u})/{w}))/(1 + exp(3*({u} - {c} - {w})/{w}))",
    "(1/(1 + exp(3*({c} - {w} - {u})/{w})) - 1/(1 + exp(3*({c} + {w} - {u})/{w})))",
    "max(0, 1 - abs({u} - {c})/{w})",
    "max(0, ({u} - {c} + {w})*({c} + {w} - {u}))/{w}^2",
    "(1 - min(1, (({u} - {c})/{w})^2))",
    "(max(0, {u} - {c} + {w}) - 2*max(0, {u} - {c}) + max(0, {u} - {c} - {w}))/{w}",
    "(max(0, {u} - {c})/{w})^3*exp(-max(0, {u} - {c})/{w})",
    "(exp(-max(0, {u} - {c})/{w}) - exp(-3*max(0, {u} - {c})/{w}))",
]
PULSE_TRAINS = [
    "exp((cos(2*({u} - {c})) - 1)/{w}^2)",
    "if(cos(2*({u} - {c})) > cos(2*{w}), 1, 0)",
    "max(0, cos(3*({u} - {c})) - cos(3*{w}))/{w}^2",
]


@dataclass
class RandomModel:
    """Its output is x + z. Pulses drive x, and events add to z."""

    states: dict[str, tuple[float, str]]
    times: list[float]
    is_stiff: bool  # whether aicsel also integrates a fast state, which barely affects the output
    parameters: dict[str, float] = field(default_factory=dict)
    trigger: str = ""  # adds 1 to z whenever it turns true
    dose_time: float | None = None  # adds 1 to z


def generate_model(seed: int) -> RandomModel:
    rng = random.Random(seed)
    clock = rng.choice(CLOCKS)
    is_late = not clock.is_periodic and rng.random() < 0.5
    end_time = round(10 ** rng.uniform(2, 6)) if is_late else ACTIVE_DURATION
    times = sorted(round(rng.uniform(0.1, 9.9), 2) for _ in range(rng.choice([0, 0, 1, 3])))
    if seed >= FIRST_DENSE_SEED:
        times = np.linspace(0.013, 9.9, DENSE_SAMPLE_COUNT).tolist()
    model = RandomModel(dict(clock.states), [*times, end_time], is_stiff=rng.random() < 0.3)

    def format_shape(shapes: Sequence[str]) -> str:
        """Return a shape with a new center and width, as parameters or as literal numbers."""
        center, width = rng.uniform(*clock.center_range), 10 ** rng.uniform(-2, -1)
        index = len(model.parameters)
        names = {"c": f"{center:.4f}", "w": f"{width:.4f}"}
        if rng.random() < 0.5:
            names = {"c": f"c{index}", "w": f"w{index}"}
            model.parameters |= {names["c"]: center, names["w"]: width}
        return rng.choice(shapes).format(u=clock.name, **names)

    shapes = PULSES if is_late else PULSES + PULSE_TRAINS
    terms = [f"{rng.uniform(5, 30):.2f}*{format_shape(shapes)}" for _ in range(rng.choice([1, 2]))]
    if rng.random() < 0.3:
        terms[0] += "*(1 + z)"
    loss = rng.choice(["0*x", "x", "x^2", "x/(1 + x)"])
    baseline = rng.choice([0, 1])
    model.states["x"] = (
        rng.choice([0, 1]),
        f"{' + '.join(terms)} + ({baseline} - {loss})/{end_time}",
    )
    model.states["z"] = 0, f"-z/{end_time}"
    if rng.random() < 0.4:
        model.trigger = format_shape(WINDOWS)
    if rng.random() < 0.3:
        model.dose_time = rng.uniform(0.1, 9.9)
    return model


def compile_formula(model: RandomModel, text: str) -> Callable[..., Any]:
    """Return `text` as a Python function of t and the states."""
    body = text.replace("^", "**").replace("if(", "select(")
    return eval(f"lambda t, {', '.join(model.states)}: {body}", FUNCTIONS | model.parameters)


def integrate_reference(model: RandomModel) -> list[float]:
    """Use the 3(2) pair of Bogacki & Shampine (1989), and halve the step to locate a trigger."""
    compute_rates = compile_formula(model, f"({', '.join(f for _, f in model.states.values())})")
    is_triggered = compile_formula(model, model.trigger or "False")
    t, h, y = 0.0, MAX_STEP, [float(initial) for initial, _ in model.states.values()]
    was_triggered, outputs = is_triggered(t, *y), []
    for stop in sorted([*model.times, *filter(None, [model.dose_time])]):
        k1 = compute_rates(t, *y)
        while t < stop:
            h = min(h, stop - t, MAX_STEP + LATE_STEP_GROWTH * max(0, t - 2 * ACTIVE_DURATION))
            k2 = compute_rates(t + h / 2, *[a + h / 2 * b for a, b in zip(y, k1, strict=True)])
            k3 = compute_rates(
                t + h * 0.75, *[a + h * 0.75 * b for a, b in zip(y, k2, strict=True)]
            )
            new_y = [
                a + h * (2 * b + 3 * c + 4 * d) / 9
                for a, b, c, d in zip(y, k1, k2, k3, strict=True)
            ]
            k4 = compute_rates(t + h, *new_y)
            error = h * max(
                abs(-5 * b + 6 * c + 8 * d - 9 * e) / (72 + 72 * abs(a))
                for a, b, c, d, e in zip(y, k1, k2, k3, k4, strict=True)
            )
            is_now_triggered = is_triggered(t + h, *new_y)
            has_event = is_now_triggered and not was_triggered
            if h > MIN_STEP and (has_event or error > STEP_TOLERANCE):
                h /= 2
                continue
            t, y, k1, was_triggered = t + h, new_y, k4, is_now_triggered
            h *= 2 if error < STEP_TOLERANCE / 10 else 1
            if has_event:
                y[-1] += 1
                k1 = compute_rates(t, *y)
        if stop == model.dose_time:
            y[-1] += 1
        else:
            outputs.append(y[-2] + y[-1])
    return outputs


def build_simulator(model: RandomModel, directory: Path) -> Simulator:
    states, output, events = model.states, "x + z", {}
    if model.is_stiff:  # fast - slow stays below 1e-6
        states = states | {"fast": (1, "1e5*(slow - fast)"), "slow": (1, "-slow/10")}
        output += " + (fast - slow)/1000"
    if model.trigger:
        events["trigger"] = {"when": model.trigger, "add": {"z": 1}}
    if model.dose_time:
        events["dose"] = {"at": model.dose_time, "add": {"z": 1}}
    data_path = directory / "data.csv"
    data_path.write_text("t,y\n" + "".join(f"{t},1\n" for t in model.times))
    spec = {
        "data": str(data_path),
        "start": 0,
        "samples": "before",
        "parameters": dict.fromkeys(model.parameters, "positive"),
        "odes": {name: rate for name, (_, rate) in states.items()},
        "initial": {name: initial for name, (initial, _) in states.items()},
        "events": events,
        "observe": {"y": output},
        "noise": {"sigma": 1},
    }
    collection = load_spec(spec)
    return Simulator(next(iter(collection.iter_models())), collection.datasets[0])


def measure_errors(model: RandomModel, directory: Path) -> dict[str, float]:
    """Return the relative error of each integration, which is inf if it fails."""
    expected = np.array(integrate_reference(model))
    simulator = build_simulator(model, directory)
    values = np.array([model.parameters[parameter.name] for parameter in simulator.parameters])
    errors = {}
    for name, (accuracy, use_scipy, _) in INTEGRATIONS.items():
        try:
            actual = simulator.predict_measurements(values, accuracy, use_scipy).mean
            errors[name] = np.abs(actual - expected).max() / max(np.abs(expected).max(), 1e-3)
        except SimulationError:
            errors[name] = math.inf
    return errors


def run_benchmark(first_seed: int = 0, model_count: int = MODEL_COUNT) -> int:
    disagreements, failures = Counter[str](), Counter[str]()
    max_errors = dict.fromkeys(INTEGRATIONS, 0.0)
    with tempfile.TemporaryDirectory() as directory:
        for seed in range(first_seed, first_seed + model_count):
            model = generate_model(seed)
            for name, error in measure_errors(model, Path(directory)).items():
                if error <= INTEGRATIONS[name][2]:
                    max_errors[name] = max(max_errors[name], error)
                else:
                    (failures if error == math.inf else disagreements)[name] += 1
                    print(f"seed {seed}, {name}: error {error:.2g} in {model}", flush=True)
    for name, error in max_errors.items():
        print(
            f"{name}: {disagreements[name]} disagreements and {failures[name]} failures in "
            f"{model_count} models; the largest other error is {error:.1e}"
        )
    print(f"{time.process_time():.0f} CPU seconds")
    return int(bool(disagreements or failures))


if __name__ == "__main__":
    sys.exit(run_benchmark(*map(int, sys.argv[1:])))
