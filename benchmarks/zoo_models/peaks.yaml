# Narrow or overlapping peaks, and sharp transitions. `zoo.py` explains the keys.
narrow_line: {y: a + b*x + A*exp(-((x - c)/s)^2/2), positive: {A: 6, c: 656.3, s: 0.9}, real: {a: 30, b: -0.02}, x: [400, 800, 400], sd: 0.7}
absorption_dip: {y: b*(1 - d/(1 + ((x - c)/w)^2)), positive: {b: 1, d: 0.2, c: 2.871e+9, w: 2.0e+6}, x: [2.7e+9, 3.0e+9, 300], sd: 0.015}
two_overlapping_gaussians: {y: A*exp(-((x - a)/s)^2/2) + B*exp(-((x - b)/u)^2/2), positive: {A: 10, a: 48, s: 3, B: 4, b: 55, u: 4}, x: [0, 100, 120], sd: 0.2}
three_lorentzians: {y: k + A/(1 + ((x - a)/s)^2) + B/(1 + ((x - b)/u)^2) + C/(1 + ((x - c)/v)^2), positive: {A: 50, a: 1350, s: 25, B: 90, b: 1582, u: 9, C: 25, c: 2690, v: 18}, real: {k: 5}, x: [1000, 3000, 400], sd: 1.5}
five_gaussians: {y: A*exp(-((t - a)/s)^2) + B*exp(-((t - b)/u)^2) + C*exp(-((t - c)/v)^2) + D*exp(-((t - d)/w)^2) + E*exp(-((t - e)/z)^2), positive: {A: 40, a: 2.1, s: 0.1, B: 100, b: 4.5, u: 0.15, C: 30, c: 4.9, v: 0.15, D: 12, d: 8.2, w: 0.2, E: 60, e: 12.7, z: 0.3}, t: [0, 15, 400], sd: 1}
gamma_spectrum: {y: B*exp(-x/L) + A*exp(-((x - a)/s)^2/2) + C*exp(-((x - c)/s)^2/2), positive: {B: 300, L: 700, A: 150, a: 1173, s: 9, C: 120, c: 1332}, x: [200, 1600, 350], family: poisson}
pseudo_voigt_pair: {y: k + A*(f/(1 + ((x - a)/w)^2) + (1 - f)*exp(-0.693*((x - a)/w)^2)) + B*(f/(1 + ((x - b)/w)^2) + (1 - f)*exp(-0.693*((x - b)/w)^2)), bounded: {f: [0.4, 0, 1]}, positive: {k: 40, A: 900, a: 28.4, w: 0.2, B: 450, b: 47.3}, x: [20, 60, 400], family: poisson}
mossbauer_doublet: {y: b - A/(1 + ((x - d - q/2)/w)^2) - A/(1 + ((x - d + q/2)/w)^2), positive: {b: 100, A: 6, q: 2.7, w: 0.15}, real: {d: 1.1}, x: [-10, 10, 256], sd: 0.4}
nmr_triplet: {y: A*(1/(1 + ((x - c - J)/w)^2) + 2/(1 + ((x - c)/w)^2) + 1/(1 + ((x - c + J)/w)^2)), positive: {A: 5, c: 472, J: 7.1, w: 0.7}, x: [400, 520, 360], sd: 0.3}
epr_derivative: {y: -A*(x - a)/(1 + ((x - a)/w)^2)^2 - B*(x - b)/(1 + ((x - b)/u)^2)^2, positive: {A: 10, a: 3352, w: 3, B: 3, b: 3410, u: 5}, x: [3300, 3500, 300], sd: 0.4}
fano: {y: b + A*(q + (x - E)/G)^2/(1 + ((x - E)/G)^2), positive: {A: 2, E: 60.15, G: 0.04}, real: {b: 1, q: -2.7}, x: [58, 63, 300], sd: 0.4}
two_resonances: {y: A/sqrt((a^2 - x^2)^2 + (g*x)^2) + B/sqrt((b^2 - x^2)^2 + (h*x)^2), positive: {A: 900, a: 42, g: 1.5, B: 4000, b: 131, h: 3}, x: [5, 200, 260], family: lognormal, sd: 0.06}
breit_wigner: {y: B*exp(-k*x) + A/((x^2 - M^2)^2 + M^2*G^2), positive: {B: 900, k: 0.025, A: 9.0e+6, M: 91.2, G: 2.5}, x: [40, 200, 160], family: poisson}
lognormal_modes: {y: A*exp(-(log(x/a)/s)^2/2) + B*exp(-(log(x/b)/u)^2/2) + C*exp(-(log(x/c)/v)^2/2), positive: {A: 900, a: 12, s: 0.3, B: 1500, b: 70, u: 0.45, C: 200, c: 900, v: 0.25}, x: [3, 5000, 90, log], sd: 20}
tailing_peaks: {y: A*exp(-(t - a)/k)*erfc((a - t)/s) + B*exp(-(t - b)/k)*erfc((b - t)/s), positive: {A: 20, a: 6.2, k: 0.5, s: 0.15, B: 8, b: 7.6}, t: [0, 15, 250], sd: 0.3}
microlensing: {y: F*(u^2 + ((t - t0)/tE)^2 + 2)/sqrt((u^2 + ((t - t0)/tE)^2)*(u^2 + ((t - t0)/tE)^2 + 4)), positive: {F: 100, u: 0.2, t0: 2459310, tE: 9}, t: [2459000, 2459700, 250, random], sd: 6}
glow_curve: {y: A*exp(1 + (x - a)/s - exp((x - a)/s)) + B*exp(1 + (x - b)/u - exp((x - b)/u)) + C*exp(1 + (x - c)/v - exp((x - c)/v)), positive: {A: 30, a: 390, s: 10, B: 55, b: 455, u: 12, C: 100, c: 490, v: 11}, x: [320, 560, 160], sd: 1.5}
two_melting_transitions: {y: b + A/(1 + exp(H/8.314*(1/x - 1/a))) + B/(1 + exp(G/8.314*(1/x - 1/c))), positive: {A: 0.3, H: 400000, a: 318, B: 0.6, G: 600000, c: 351}, real: {b: 0.1}, x: [290, 370, 81], sd: 0.01}
triprotic_titration: {y: b + A/(1 + 10^(p - x)) + B/(1 + 10^(q - x)) + C/(1 + 10^(r - x)), positive: {p: 2.1, q: 7.2, r: 11.9}, real: {b: 0.2, A: 0.5, B: -0.3, C: 0.8}, x: [0.5, 13.5, 60], sd: 0.015}
epidemic_waves: {y: 3 + A/cosh((t - a)/s)^2 + B/cosh((t - b)/u)^2 + C/cosh((t - c)/v)^2, positive: {A: 200, a: 45, s: 12, B: 600, b: 260, u: 25, C: 350, c: 340, v: 15}, t: [0, 450, 151], family: poisson}
mixed_line_shapes: {y: A*exp(-((x - a)/s)^2) + B/(1 + ((x - b)/w)^2), positive: {A: 8, a: 284.8, s: 0.7, B: 7, b: 291, w: 0.6}, x: [278, 298, 200], sd: 0.15}
mossbauer_sextet: {y: b - A*(3/(1 + ((x - d - B)/w)^2) + 2/(1 + ((x - d - 0.58*B)/w)^2) + 1/(1 + ((x - d - 0.16*B)/w)^2) + 1/(1 + ((x - d + 0.16*B)/w)^2) + 2/(1 + ((x - d + 0.58*B)/w)^2) + 3/(1 + ((x - d + B)/w)^2)), positive: {b: 100, A: 2, B: 5.3, w: 0.15}, real: {d: 0.3}, x: [-10, 10, 256], sd: 0.3}
bragg_peaks: {y: k + A*exp(-((x - 2*asin(0.77*sqrt(3)/a)*57.3)/s)^2) + B*exp(-((x - 2*asin(0.77*2/a)*57.3)/s)^2), positive: {k: 20, A: 300, B: 140, a: 4.05, s: 0.25}, x: [20, 80, 400], sd: 6}
quality_factor: {y: A/sqrt(1 + Q^2*(x/f - f/x)^2) + b, positive: {A: 5, Q: 60, f: 1230, b: 0.2}, x: [200, 3000, 400], sd: 0.1}
small_shoulder: {y: a*exp(-x/L) + A*exp(-((x - c)/s)^2), positive: {a: 1000, L: 30, A: 12, c: 71, s: 1.2}, x: [0, 100, 200], sd: 3}
three_protein_domains: {y: c + H^2/(8.314*x^2)/4/cosh(H/16.628*(1/a - 1/x))^2 + G^2/(8.314*x^2)/4/cosh(G/16.628*(1/b - 1/x))^2 + F^2/(8.314*x^2)/4/cosh(F/16.628*(1/d - 1/x))^2, positive: {H: 400000, a: 325, G: 700000, b: 344, F: 500000, d: 356}, real: {c: 3000}, x: [300, 375, 120], sd: 1500}
