# Breakpoints, thresholds and event times. `zoo.py` explains the keys.
level_shift: {y: "if(t < c, a, b)", positive: {a: 1100, b: 850, c: 1898.5}, t: [1871, 1970, 100], sd: 120}
four_level_shifts: {y: m + A*(x > a) + B*(x > b) + C*(x > c) + D*(x > d), real: {m: 0, A: 1, B: -1.6, C: 0.9, D: 0.8, a: 40.5, b: 55.5, c: 130.5, d: 178.5}, x: [1, 200, 200], sd: 0.3}
disaster_rates: {y: "if(t < a, r, if(t < b, s, u))", positive: {r: 12, s: 4, u: 8, a: 1890.5, b: 1930.5}, t: [1851, 1962, 112], family: poisson}
boxcar: {y: b + A*(t > a)*(t < a + w), positive: {A: 2, a: 61.2, w: 7.4}, real: {b: 1}, t: [0, 100, 200], sd: 0.4}
broken_stick: {y: "a + b*x + c*max(x - k, 0)", positive: {k: 210}, real: {a: 1, b: 0.002, c: 0.05}, x: [50, 300, 26], sd: 0.2}
three_joinpoints: {y: "a + b*(t - 1975) + c*max(t - k, 0) + d*max(t - l, 0) + e*max(t - m, 0)", positive: {k: 1984, l: 1992, m: 2009}, real: {a: 50, b: 0.5, c: 2, d: -3.5, e: 1.5}, t: [1975, 2020, 46], sd: 0.6}
linear_plateau: {y: "min(a + b*x, P)", positive: {a: 3, b: 0.04, P: 9}, x: [0, 300, 25], sd: 0.35}
two_regimes: {y: "if(x < c, a + b*x, d + e*x)", positive: {c: 6.6}, real: {a: 1, b: 0.8, d: 12, e: -0.5}, x: [0, 10, 60, random], sd: 0.5}
broken_power_law: {y: "A*if(x < c, (x/c)^(-a), (x/c)^(-b))", positive: {A: 3, c: 4000, a: 0.8, b: 2.2}, x: [50, 500000, 40, log], family: lognormal, sd: 0.15}
three_phase_growth: {y: "min(a + m*max(t - lag, 0), top)", positive: {a: 3, m: 0.45, lag: 5.5, top: 9}, t: [0, 30, 25], sd: 0.12}
order_parameter: {y: "b + A*max(1 - x/Tc, 0)^beta", positive: {A: 5, Tc: 67.3, beta: 0.33}, real: {b: 0.1}, x: [5, 100, 60], sd: 0.07}
cardinal_temperatures: {y: "max(0, a*x*(x - lo)*sqrt(max(hi - x, 0)))", positive: {a: 0.0002, lo: 11, hi: 36.5}, x: [5, 42, 38], sd: 0.008}
absorption_lag: {y: "A*(exp(-k*max(t - lag, 0)) - exp(-ka*max(t - lag, 0)))", positive: {A: 12, k: 0.15, ka: 1.4, lag: 1.7}, t: [0.25, 36, 24, log], sd: 0.2}
two_flares: {y: "b + if(t > a, A*exp(-(t - a)/s), 0) + if(t > c, B*exp(-(t - c)/u), 0)", positive: {b: 5, A: 12, a: 23.3, s: 4, B: 6, c: 71.8, u: 9}, t: [0, 120, 160], sd: 0.5}
earthquake_offset: {y: "a + v*(t - 2010) + (t > q)*(C + P*log(1 + max(t - q, 0)/tau))", positive: {q: 2014.63, tau: 0.2}, real: {a: 3, v: 12, C: -40, P: -9}, t: [2010, 2020, 240], sd: 2}
association_dissociation: {y: "R*(1 - exp(-a*min(max(t - t0, 0), w)))*exp(-d*max(t - t0 - w, 0))", positive: {R: 80, a: 0.03, t0: 62, w: 120, d: 0.008}, t: [0, 500, 126], sd: 1}
lockdown: {y: I, odes: {S: "-if(t < T, b, c)*S*I/1e6", I: "if(t < T, b, c)*S*I/1e6 - 0.2*I"}, initial: {S: 1000000, I: I0}, positive: {b: 0.45, c: 0.14, T: 27.4, I0: 6}, t: [0, 80, 41], family: poisson}
unknown_dose_times: {y: C, odes: {C: -k*C}, initial: {C: C0}, events: {first: {at: a, add: {C: A}}, second: {at: b, add: {C: B}}}, positive: {k: 0.2, C0: 6, a: 13.3, A: 8, b: 37.7, B: 4}, t: [0, 60, 61], sd: 0.25}
infusion_window: {y: C, odes: {C: R*(t > a)*(t < b) - k*C}, initial: {C: 1}, positive: {R: 3, a: 31, b: 37, k: 0.15}, t: [0, 72, 49], sd: 0.3}
diauxic_switch: {y: X, odes: {X: "if(X < c, r, s)*X*(1 - X/K)"}, initial: {X: 0.02}, positive: {c: 0.4, r: 0.7, s: 0.15, K: 1.5}, t: [0, 30, 61], sd: 0.015}
five_steps: {y: "if(x < a, m, if(x < b, n, if(x < c, o, if(x < d, p, if(x < e, q, r)))))", real: {m: 1, n: 3, o: 2, p: 5, q: 0, r: 1.5, a: 10.5, b: 18.5, c: 50.5, d: 57.5, e: 88.5}, x: [1, 100, 100], sd: 0.4}
dose_superposition: {y: "A*(exp(-k*t) + (t > T)*exp(-k*(t - T)) + (t > 2*T)*exp(-k*(t - 2*T)) + (t > 3*T)*exp(-k*(t - 3*T)))", positive: {A: 10, k: 0.2, T: 7.7}, t: [0, 40, 50], sd: 0.3}
