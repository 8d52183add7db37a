# Frequencies and periods in formulas. `zoo.py` explains the keys.
circadian_trend: {y: M + b*t + A*cos(2*pi*(t - p)/tau), positive: {M: 37, A: 0.5, tau: 24.7}, real: {b: 0.002, p: 16}, t: [0, 480, 161], sd: 0.25}
two_harmonics: {y: M + A*cos(2*pi*t/P + p) + B*cos(4*pi*t/P + q), positive: {M: 80, A: 6, B: 9, P: 23.2}, real: {p: 1, q: -2}, t: [0, 240, 97], sd: 3}
two_tides: {y: h + A*cos(2*pi*t/P + p) + B*cos(2*pi*t/Q + q), positive: {A: 1.2, P: 12.42, B: 0.4, Q: 23.93}, real: {h: 3, p: 0.4, q: 2.2}, t: [0, 360, 181], sd: 0.15}
three_tones: {y: A*sin(2*pi*f*t + p) + B*sin(2*pi*g*t + q) + C*sin(2*pi*h*t + r), positive: {A: 1, f: 440, B: 0.6, g: 554, C: 0.3, h: 1319}, real: {p: 0.3, q: 2, r: -1}, t: [0, 0.05, 201], sd: 0.2}
beats: {y: A*cos(u*t + p)*cos(w*t + q), positive: {A: 3, u: 0.9, w: 14}, real: {p: 0.5, q: 1.1}, t: [0, 20, 200], sd: 0.4}
amplitude_modulation: {y: A*(1 + m*cos(2*pi*g*t + q))*cos(2*pi*f*t + p), positive: {A: 2, m: 0.5, g: 7, f: 61}, real: {p: 1, q: -0.6}, t: [0, 1, 256], sd: 0.3}
frequency_modulation: {y: A*sin(2*pi*f*t + b*sin(2*pi*g*t) + p), positive: {A: 1, f: 32, b: 1.6, g: 4.3}, real: {p: 0.7}, t: [0, 1, 240], sd: 0.2}
linear_chirp: {y: A*sin(2*pi*(f*t + k*t^2/2) + p), positive: {A: 1.5, f: 2, k: 0.9}, real: {p: 0.4}, t: [0, 10, 300], sd: 0.3}
exponential_chirp: {y: c + A*cos(2*pi*f*(exp(k*t) - 1)/k + p), positive: {A: 1, f: 1.1, k: 0.2}, real: {c: 0.2, p: -1}, t: [0, 10, 250], sd: 0.2}
rabi: {y: b + A*sin(W*t/2)^2*exp(-t/T), positive: {A: 0.9, W: 31, T: 4}, real: {b: 0.04}, t: [0, 3, 90], sd: 0.04}
ramsey: {y: 0.5 + A*exp(-(t/T)^2)*cos(2*pi*f*t + p), positive: {A: 0.45, T: 1.4e-5, f: 820000}, real: {p: 0.2}, t: [0, 3.0e-5, 121], sd: 0.04}
free_induction_decay: {y: A*exp(-t/T)*cos(2*pi*f*t + p) + B*exp(-t/U)*cos(2*pi*g*t + q), positive: {A: 5, T: 0.3, f: 47, B: 3, U: 0.15, g: 58}, real: {p: 0.1, q: 0.9}, t: [0, 0.8, 256], sd: 0.3}
muon_precession: {y: N*exp(-t/2.197)*(1 + a*exp(-l*t)*cos(w*t + p)), positive: {N: 3000, a: 0.22, l: 0.2, w: 17}, real: {p: 0.5}, t: [0, 8, 200], family: poisson}
seasonal_counts: {y: exp(a + b*t + c*cos(2*pi*t/P) + d*sin(2*pi*t/P)), positive: {P: 52.2}, real: {a: 3, b: -0.001, c: 0.5, d: 0.3}, t: [0, 620, 156], family: poisson}
sunspots: {y: b + A*sin(pi*(t - t0)/P)^2, positive: {b: 8, A: 130, P: 10.9, t0: 1755}, t: [1750, 1950, 201], sd: 25}
variable_star: {y: m + A*sin(2*pi*t/P + p) + B*sin(4*pi*t/P + q), positive: {m: 15, A: 0.35, B: 0.15, P: 0.567}, real: {p: 1, q: 2.4}, t: [58000, 58300, 90, random], sd: 0.04}
two_planets: {y: v + K*sin(2*pi*t/P + p) + L*sin(2*pi*t/Q + q), positive: {K: 30, P: 6.3, L: 14, Q: 47}, real: {v: 5, p: 2, q: -1}, t: [0, 400, 70, random], sd: 3}
eccentric_orbit: {y: v + K*sqrt(1 - e^2)*(sqrt(1 - e^2)*cos(w)*cos(E) - sin(w)*sin(E))/(1 - e*cos(E)), solve: {E: {equation: E - e*sin(E) = 2*pi*(t - T)/P, range: [2*pi*(t - T)/P - 1, 2*pi*(t - T)/P + 1]}}, bounded: {e: [0.55, 0, 0.95]}, positive: {K: 60, P: 17.3}, real: {v: -8, w: 1.1, T: 5}, t: [0, 300, 70, random], sd: 4}
eccentric_series: {y: v + K*(cos(2*pi*(t - T)/P + w) + e*cos(4*pi*(t - T)/P + w)), bounded: {e: [0.25, 0, 0.9]}, positive: {K: 25, P: 8.8}, real: {v: 2, w: 0.8, T: 3}, t: [0, 250, 60, random], sd: 2}
transits: {y: "1 - d*(mod(t - t0, P) < w)", positive: {d: 0.01, t0: 1.3, P: 3.52, w: 0.3}, t: [0, 27, 500], sd: 0.002}
sawtooth: {y: "b + A*mod(t - t0, P)/P", positive: {A: 4, P: 7.7, t0: 2}, real: {b: 1}, t: [0, 100, 150], sd: 0.3}
rectified_sine: {y: b + A*abs(sin(w*t + p)), positive: {A: 5, w: 314}, real: {b: -0.6, p: 0.5}, t: [0, 0.15, 140], sd: 0.25}
pulsar: {y: b + A*exp(k*(cos(2*pi*f*t + p) - 1)), positive: {b: 10, A: 30, k: 8, f: 29.7}, real: {p: 1}, t: [0, 0.6, 300], family: poisson}
double_slit: {y: b + A*cos(d*(x - c))^2*(sin(a*(x - c))/(a*(x - c)))^2, positive: {A: 100, d: 3.1, a: 0.55}, real: {b: 2, c: 0.37}, x: [-10, 10, 160], sd: 2}
fabry_perot: {y: A/(1 + F*sin(2*pi*d/x)^2), positive: {A: 0.95, F: 12, d: 6100}, x: [500, 800, 240], sd: 0.03}
quantum_oscillations: {y: A*exp(-D/x)*cos(2*pi*F/x + p), positive: {A: 8, D: 14, F: 290}, real: {p: 0.8}, x: [6, 14, 220], sd: 0.15}
exafs: {y: N*exp(-2*s*x^2)*sin(2*x*R + p)/x + M*exp(-2*s*x^2)*sin(2*x*Q + q)/x, positive: {N: 1, s: 0.005, R: 2.5, M: 0.45, Q: 4.4}, real: {p: 1, q: -0.5}, x: [3, 15, 120], sd: 0.006}
sphere_scattering: {y: b + A*(3*(sin(x*R) - x*R*cos(x*R))/(x*R)^3)^2, positive: {b: 0.02, A: 1000, R: 85}, x: [0.005, 0.3, 150], family: lognormal, sd: 0.08}
neutrino_oscillation: {y: N*(1 - a*sin(1.267*m*180000/x)^2), bounded: {a: [0.85, 0, 1]}, positive: {N: 200, m: 0.00019}, x: [2, 8, 60], family: poisson}
log_periodic: {y: A + B*x^0.4*(1 + C*cos(w*log(x) + p)), positive: {A: 7, C: 0.15, w: 9}, real: {B: -0.2, p: 1}, x: [2, 900, 150, log], sd: 0.03}
forced_cooling: {y: T, odes: {T: k*(M + A*sin(2*pi*t/P + p) - T)}, initial: {T: T0}, positive: {k: 0.3, M: 15, A: 8, P: 24, T0: 30}, real: {p: 1}, t: [0, 300, 101], sd: 0.6}
driven_oscillator: {y: x, odes: {x: v, v: -g*v - k*x + F*cos(w*t)}, initial: {x: 0, v: 0}, positive: {g: 0.15, k: 4, F: 1.5, w: 3.3}, t: [0, 40, 160], sd: 0.03}
light_dark_cycle: {y: m, odes: {m: "b + a*(mod(t, P) < L) - d*m"}, initial: {m: 1}, positive: {b: 0.2, a: 2, P: 22, L: 8, d: 0.35}, t: [0, 200, 101], sd: 0.2}
dosing_interval: {y: C, odes: {G: -ka*G, C: ka*G/V - k*C}, initial: {G: 0, C: 0}, events: {dose: {at: 0, every: tau, count: 12, add: {G: 100}}}, positive: {ka: 1.2, V: 30, k: 0.15, tau: 11.3}, t: [1, 130, 70], sd: 0.15}
repeated_bolus: {y: "D*exp(-k*mod(t, tau))*(1 - exp(-k*tau*(floor(t/tau) + 1)))/(1 - exp(-k*tau))", positive: {D: 10, k: 0.12, tau: 7.9}, t: [0.5, 96, 80], family: lognormal, sd: 0.06}
seasonal_sir: {y: 1e5*I, odes: {S: 0.02 - b*(1 + a*cos(2*pi*t/P))*S*I - 0.02*S, I: b*(1 + a*cos(2*pi*t/P))*S*I - 26*I}, initial: {S: S0, I: I0}, positive: {b: 150, a: 0.1, P: 1, S0: 0.17, I0: 0.0005}, t: [0, 12, 140], family: poisson}
weak_cosine: {y: M + A*cos(2*pi*t/P + p), positive: {M: 10, A: 1, P: 7.3}, real: {p: 1}, t: [0, 200, 100], sd: 1.6}
close_tones: {y: A*cos(u*t + p) + B*cos(w*t + q), positive: {A: 1, u: 10, B: 0.8, w: 10.35}, real: {p: 0, q: 2}, t: [0, 20, 200], sd: 0.2}
very_eccentric_orbit: {y: v + K*(cos(2*atan(sqrt((1 + e)/(1 - e))*tan(E/2)) + w) + e*cos(w)), solve: {E: {equation: "E - e*sin(E) = mod(2*pi*(t - T)/P, 2*pi)", range: [0, 2*pi]}}, bounded: {e: [0.75, 0, 0.95]}, positive: {K: 80, P: 23.4}, real: {v: 3, w: 2.1, T: 7}, t: [0, 500, 80, random], sd: 4}
square_wave: {y: "b + A*(sin(w*t + p) > 0)", positive: {A: 3, w: 2.3}, real: {b: 0, p: 1}, t: [0, 40, 160], sd: 0.4}
staircase: {y: "b + h*floor((t - t0)/P)", positive: {h: 8, P: 3.3, t0: 1}, real: {b: 5}, t: [0, 40, 150], sd: 1}
frequency_comb: {y: "b + A*exp(-((mod(x - c, D) - D/2)/s)^2)", positive: {b: 1, A: 5, c: 3, D: 8.4, s: 0.5}, x: [0, 100, 300], sd: 0.3}
single_slit: {y: A*(sin(a*(x - c))/(a*(x - c)))^2 + b, positive: {A: 10, a: 2.5, c: 31.13, b: 0.3}, x: [0, 50, 250], sd: 0.1}
wave_packet: {y: A*exp(-((t - c)/s)^2)*cos(w*(t - c) + p), positive: {A: 2, c: 63, s: 5, w: 2.7}, real: {p: 1}, t: [0, 100, 400], sd: 0.2}
