# ODEs that oscillate by themselves over many cycles. `zoo.py` explains the keys.
spring: {y: x, odes: {x: v, v: -k*x - g*v}, initial: {x: x0, v: v0}, positive: {k: 30, g: 0.12}, real: {x0: 1, v0: -2}, t: [0, 25, 120], sd: 0.06}
pendulum: {y: x, odes: {x: v, v: -k*sin(x) - g*v}, initial: {x: x0, v: 0}, positive: {k: 12, g: 0.05, x0: 2.2}, t: [0, 40, 160], sd: 0.08}
duffing: {y: x, odes: {x: v, v: -a*x - b*x^3 - g*v}, initial: {x: x0, v: 0}, positive: {a: 1, b: 0.6, g: 0.03, x0: 2}, t: [0, 80, 150], sd: 0.08}
van_der_pol: {y: x, odes: {x: v, v: m*(1 - x^2)*v - k*x}, initial: {x: x0, v: v0}, positive: {m: 2, k: 1.7}, real: {x0: 1, v0: 0.5}, t: [0, 90, 150], sd: 0.15}
lotka_volterra: {observe: {y: N, z: P}, odes: {N: a*N - b*N*P, P: e*N*P - c*P}, initial: {N: N0, P: P0}, positive: {a: 0.55, b: 0.028, c: 0.8, e: 0.024, N0: 33, P0: 6}, t: [0, 130, 90], family: lognormal, sd: 0.15}
rosenzweig_macarthur: {observe: {y: N, z: P}, odes: {N: r*N*(1 - N/K) - a*N*P/(h + N), P: e*N*P/(h + N) - d*P}, initial: {N: 20, P: 8}, positive: {r: 1, K: 100, a: 2, h: 25, e: 0.9, d: 0.45}, t: [0, 160, 100], family: lognormal, sd: 0.15}
fitzhugh_nagumo: {y: V, odes: {V: c*(V - V^3/3 + R), R: -(V - a + b*R)/c}, initial: {V: V0, R: R0}, positive: {a: 0.2, b: 0.2, c: 3}, real: {V0: -1, R0: 1}, t: [0, 100, 200], sd: 0.25}
brusselator: {y: X, odes: {X: k*(A + X^2*Y - (B + 1)*X), Y: k*(B*X - X^2*Y)}, initial: {X: X0, Y: Y0}, positive: {k: 0.7, A: 1, B: 3, X0: 1.5, Y0: 2}, t: [0, 110, 160], sd: 0.12}
selkov: {y: x, odes: {x: k*(-x + a*w + x^2*w), w: k*(b - a*w - x^2*w)}, initial: {x: x0, w: w0}, positive: {k: 2, a: 0.06, b: 0.6, x0: 1, w0: 1}, t: [0, 60, 130], sd: 0.06}
goodwin: {y: X, odes: {X: a/(1 + Z^12) - d*X, Y: b*X - d*Y, Z: b*Y - d*Z}, initial: {X: X0, Y: Y0, Z: Z0}, positive: {a: 1, d: 0.15, b: 0.2, X0: 0.3, Y0: 0.6, Z0: 1.5}, t: [0, 240, 121], sd: 0.05}
repressilator: {y: A, odes: {A: a/(1 + C^n) - d*A, B: a/(1 + A^n) - d*B, C: a/(1 + B^n) - d*C}, initial: {A: A0, B: B0, C: 1}, positive: {a: 0.5, n: 3, d: 0.025, A0: 8, B0: 0.5}, t: [0, 1800, 140], family: lognormal, sd: 0.1}
sirs_waves: {y: 100000*I, odes: {S: -b*S*I + w*(1 - S - I), I: b*S*I - g*I}, initial: {S: S0, I: I0}, positive: {b: 3, g: 1, w: 0.004, S0: 0.37, I0: 0.001}, t: [0, 520, 131], family: poisson}
coupled_springs: {y: x, odes: {x: u, u: -k*x + c*(z - x), z: v, v: -k*z + c*(x - z)}, initial: {x: x0, u: 0, z: 0, v: 0}, positive: {k: 9, c: 1.1, x0: 1}, t: [0, 40, 170], sd: 0.08}
lorenz: {y: x, odes: {x: s*(w - x), w: x*(r - z) - w, z: x*w - b*z}, initial: {x: -8, w: 7, z: 27}, positive: {s: 10, r: 28, b: 2.667}, t: [0, 6, 120], sd: 0.5}
rossler: {y: x, odes: {x: -k*(w + z), w: k*(x + a*w), z: k*(b + z*(x - c))}, initial: {x: 3, w: 0, z: 0.5}, positive: {k: 1.6, a: 0.2, b: 0.2, c: 3.5}, t: [0, 50, 150], sd: 0.3}
phase_oscillator: {y: M + A*cos(p), odes: {p: w - K*sin(p)}, initial: {p: p0}, positive: {M: 5, A: 2, w: 1.9, K: 0.8}, real: {p0: 1}, t: [0, 60, 140], sd: 0.3}
integrate_and_fire: {y: V, odes: {V: (U - V)/tau}, initial: {V: V0}, events: {spike: {when: V > th, set: {V: R}}}, positive: {U: 25, tau: 12, th: 18, R: 3, V0: 8}, t: [0, 150, 120], sd: 0.5}
turbidostat: {y: X, odes: {X: r*X}, initial: {X: X0}, events: {dilution: {when: X > top, set: {X: f*X}}}, bounded: {f: [0.4, 0, 1]}, positive: {r: 0.31, X0: 0.1, top: 0.8}, t: [0, 40, 110], sd: 0.02}
bouncing_ball: {y: h, odes: {h: v, v: -g}, initial: {h: h0, v: 0}, events: {bounce: {when: h < 0, set: {v: -e*v}}}, bounded: {e: [0.93, 0.5, 1]}, positive: {g: 9.81, h0: 2}, t: [0, 7, 120], sd: 0.04}
thermostat: {y: T, odes: {T: H*heat - k*(T - 5), heat: 0}, initial: {T: 15, heat: 1}, events: {stop: {when: T > hi, set: {heat: 0}}, go: {when: T < lo, set: {heat: 1}}}, positive: {H: 3, k: 0.1, hi: 22, lo: 18}, t: [0, 60, 130], sd: 0.2}
leaky_neuron: {y: V, odes: {V: (U - V)/tau}, initial: {V: R}, events: {spike: {when: V > th, set: {V: R}}}, positive: {tau: 20}, real: {U: -40, th: -52, R: -70}, t: [0, 300, 150], sd: 0.8}
refilled_tank: {y: 3*h, odes: {h: -k*sqrt(abs(h))}, initial: {h: h0}, events: {refill: {when: h < lo, add: {h: d}}}, positive: {k: 0.3, h0: 4, lo: 1.5, d: 3.5}, t: [0, 60, 90], sd: 0.25}
cell_division: {y: m, odes: {m: g*m*(1 - m/50)}, initial: {m: m0}, events: {div: {when: m > c, set: {m: m/2}}}, positive: {g: 0.012, m0: 6, c: 9}, t: [0, 600, 100], family: lognormal, sd: 0.03}
goodwin_free_exponent: {y: X, odes: {X: a/(1 + (Z/K)^n) - d*X, Y: b*(X - Y), Z: c*(Y - Z)}, initial: {X: X0, Y: Y0, Z: Z0}, positive: {a: 1, K: 1, n: 12, d: 0.15, b: 0.2, c: 0.17, X0: 0.3, Y0: 0.6, Z0: 1.5}, t: [0, 160, 81], sd: 0.05}
oregonator: {y: z, odes: {x: k*(x*(1 - x) - f*z*(x - q)/(x + q))/e, z: k*(x - z)}, initial: {x: 0.1, z: 0.1}, positive: {k: 0.5, e: 0.05, f: 1, q: 0.005}, t: [0, 80, 120], sd: 0.01}
sparse_predator_counts: {y: P, odes: {N: a*N - N*P*0.1, P: e*N*P - c*P}, initial: {N: N0, P: P0}, positive: {a: 1.1, c: 0.4, e: 0.1, N0: 10, P0: 10}, t: [0, 200, 70, random], family: lognormal, sd: 0.3}
rlc_circuit: {y: q, odes: {q: i, i: (5 - R*i - q/C)/0.01}, initial: {q: 0, i: 0}, positive: {R: 2, C: 1.0e-6}, t: [0, 0.02, 150], sd: 3.0e-7}
kepler_orbit: {observe: {y: a, z: b}, odes: {a: u, b: v, u: -G*a/(a^2 + b^2)^1.5, v: -G*b/(a^2 + b^2)^1.5}, initial: {a: a0, b: 0, u: 0, v: v0}, positive: {G: 39, a0: 1, v0: 7}, t: [0, 15, 60], sd: 0.05}
calcium_spikes: {y: Z, odes: {Z: v - k*Z - V*Z^2/(1 + Z^2) + W*Y^2/(4 + Y^2)*Z^4/(0.66 + Z^4) + Y, Y: V*Z^2/(1 + Z^2) - W*Y^2/(4 + Y^2)*Z^4/(0.66 + Z^4) - Y}, initial: {Z: 0.3, Y: 1.5}, positive: {v: 3.4, k: 10, V: 65, W: 500}, t: [0, 6, 200], sd: 0.03}
