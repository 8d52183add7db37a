# Curves and dynamics without cycles, narrow peaks or jumps. `zoo.py` explains the keys.
michaelis_menten: {y: V*x/(K + x), positive: {V: 120, K: 3.4}, x: [0.2, 40, 16, log], sd: 4}
substrate_inhibition: {y: V*x/(K + x + x^2/Ki), positive: {V: 50, K: 2, Ki: 30}, x: [0.2, 200, 20, log], sd: 1}
four_parameter_logistic: {y: b + (a - b)/(1 + (x/c)^h), positive: {a: 100, c: 3.0e-8, h: 1.3}, real: {b: 4}, x: [1.0e-10, 1.0e-5, 24, log], sd: 3}
biphasic_dose_response: {y: a/(1 + (c/x)^h) + b/(1 + (d/x)^g), positive: {a: 40, c: 0.02, h: 1.5, b: 55, d: 9, g: 2}, x: [0.001, 300, 36, log], sd: 1.5}
hormesis: {y: c + (d - c + f*x)/(1 + (x/e)^b), positive: {c: 5, d: 50, f: 12, e: 4, b: 2.5}, x: [0.05, 100, 30, log], sd: 2}
tight_binding: {y: b + A*(5 + x + K - sqrt((5 + x + K)^2 - 20*x))/10, positive: {A: 80, K: 0.7}, real: {b: 10}, x: [0, 20, 20], sd: 1.5}
bet_isotherm: {y: m*c*x/((1 - x)*(1 + (c - 1)*x)), positive: {m: 22, c: 90}, x: [0.02, 0.6, 15], sd: 0.6}
gompertz: {y: A*exp(-exp(mu*2.718/A*(lag - t) + 1)), positive: {A: 2.1, mu: 0.35, lag: 4}, t: [0, 24, 49], sd: 0.03}
richards: {y: K/(1 + v*exp(-r*(t - m)))^(1/v), positive: {K: 900, v: 0.4, r: 0.25, m: 22}, t: [0, 60, 31], sd: 12}
von_bertalanffy: {y: L*(1 - exp(-k*(t - t0))), positive: {L: 88, k: 0.21}, real: {t0: -0.7}, t: [1, 18, 40, random], sd: 3}
preece_baines: {y: h1 - 2*(h1 - h2)/(exp(a*(t - m)) + exp(b*(t - m))), positive: {h1: 175, h2: 162, a: 0.11, b: 1.2, m: 14.2}, t: [2, 20, 37], sd: 0.5}
three_exponentials: {y: A*exp(-a*t) + B*exp(-b*t) + C*exp(-c*t), positive: {A: 60, a: 3, B: 15, b: 0.4, C: 3, c: 0.03}, t: [0.05, 72, 24, log], family: lognormal, sd: 0.04}
stretched_exponential: {y: c + A*exp(-(t/tau)^b), positive: {A: 1, tau: 0.004, b: 0.6}, real: {c: 0.05}, t: [1.0e-5, 1, 50, log], sd: 0.01}
antoine: {y: A - B/(C + x), positive: {A: 8.07, B: 1730, C: 233}, x: [1, 100, 20], sd: 0.002}
arrhenius: {y: A*exp(-E/(8.314*x)), positive: {A: 4.0e+11, E: 82000}, x: [290, 360, 12], family: lognormal, sd: 0.05}
vogel_fulcher: {y: a + B/(x - T0), positive: {B: 2100, T0: 160}, real: {a: -9}, x: [220, 400, 20], sd: 0.05}
planck: {y: A/x^5/(exp(14388/(x*T)) - 1), positive: {A: 300, T: 5200}, x: [0.25, 3, 40], sd: 0.7}
morse: {y: D*(1 - exp(-a*(x - r)))^2 + E, positive: {D: 4.7, a: 1.9, r: 0.74}, real: {E: -4.7}, x: [0.45, 3, 30], sd: 0.03}
birch_murnaghan: {y: 1.5*K*((V/x)^(7/3) - (V/x)^(5/3))*(1 + 0.75*(D - 4)*((V/x)^(2/3) - 1)), positive: {K: 160, V: 74.7, D: 4.1}, x: [55, 74, 18], sd: 0.4}
carreau: {y: b + (a - b)*(1 + (l*x)^2)^((n - 1)/2), positive: {a: 900, b: 0.8, l: 6, n: 0.35}, x: [0.001, 100000, 33, log], family: lognormal, sd: 0.04}
van_genuchten: {y: r + (s - r)/(1 + (a*x)^n)^(1 - 1/n), positive: {r: 0.07, s: 0.43, a: 0.036, n: 1.56}, x: [1, 15000, 18, log], sd: 0.005}
nelson_siegel: {y: a + (b + c)*(1 - exp(-t/tau))/(t/tau) - c*exp(-t/tau), positive: {tau: 1.8}, real: {a: 4.5, b: -2.5, c: 3}, t: [0.25, 30, 16, log], sd: 0.03}
ricker: {y: a*x*exp(-b*x), positive: {a: 5, b: 0.0008}, x: [100, 4000, 30, random], family: lognormal, sd: 0.3}
makeham: {y: 10000*(a + b*exp(c*x)), positive: {a: 0.0006, b: 0.00003, c: 0.095}, x: [25, 95, 36], family: poisson}
sharpe_schoolfield: {y: r*exp(E/8.617e-5*(1/293 - 1/x))/(1 + exp(H/8.617e-5*(1/Th - 1/x))), positive: {r: 0.5, E: 0.65, H: 4, Th: 308}, x: [278, 318, 25], sd: 0.03}
fcs_triplet: {y: 1 + (1 + T*exp(-t/tt))/(N*(1 + t/td)*sqrt(1 + t/(25*td))), positive: {T: 0.25, tt: 3.0e-6, N: 4, td: 2.0e-4}, t: [2.0e-7, 0.1, 80, log], sd: 0.003}
sir: {y: I, odes: {S: -b*S*I/763, I: b*S*I/763 - g*I}, initial: {S: 762, I: I0}, positive: {b: 1.7, g: 0.45, I0: 1}, t: [0, 14, 15], family: poisson}
seir: {y: s*E, odes: {S: -b*S*I/1e5, E: b*S*I/1e5 - s*E, I: s*E - 0.2*I}, initial: {S: 100000, E: 0, I: I0}, positive: {b: 0.55, s: 0.25, I0: 8}, t: [2, 140, 47], family: poisson}
oral_two_compartments: {y: C/V, odes: {G: -ka*G, C: ka*G - (k + p)*C + q*P, P: p*C - q*P}, initial: {G: 100, C: 0, P: 0}, positive: {ka: 1.8, k: 0.2, p: 0.4, q: 0.12, V: 20}, t: [0.15, 60, 18, log], family: lognormal, sd: 0.06}
monod: {y: X, odes: {X: m*S/(K + S)*X, S: -m*S/(K + S)*X/Y}, initial: {X: X0, S: 10}, positive: {m: 0.5, K: 2, Y: 0.45, X0: 0.05}, t: [0, 16, 25], sd: 0.05}
viral_dynamics: {y: V, odes: {T: -b*T*V, I: b*T*V - d*I, V: p*I - 5*V}, initial: {T: 4.0e+8, I: 0, V: V0}, positive: {b: 2.7e-5, d: 3, p: 0.012, V0: 0.1}, t: [0.5, 8, 16], family: lognormal, sd: 0.4}
bass_diffusion: {y: (p + q*N/M)*(M - N), odes: {N: (p + q*N/M)*(M - N)}, initial: {N: 0}, positive: {p: 0.012, q: 0.4, M: 17000}, t: [0, 20, 21], sd: 60}
indirect_response: {y: R, odes: {R: kin*(1 - C/(C + IC)) - kout*R, C: -k*C}, initial: {R: kin/kout, C: 50}, positive: {kin: 9, kout: 0.15, IC: 4, k: 0.25}, t: [0, 60, 25], sd: 1.2}
