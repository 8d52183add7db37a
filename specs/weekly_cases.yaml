# yaml-language-server: $schema=../aicsel/spec/schema.json
title: Did the intervention cut transmission? (simulated data)
data: ../data/weekly_cases.csv
time: date
start: 2021-01-04                # t counts days from here

parameters:
  N: 1e6
  gamma: 0.2
  rho: 0.3                       # the share of infections that is reported
  beta: [0.05, 2]
  I0: [1, 1000]
  cut: [0, 1]
  size: [0.5, 1000]
  k: 0                           # the cut in force
reactions:
  infection: S -> I + C; beta*(1 - k)*S*I/N    # C counts all infections so far
  recovery: I -> ; gamma*I
initial: {S: N - I0, I: I0, C: 0}
observe:
  cases: rho*(C - at(C, t - days))             # `days` is the length of each report's interval
derive: {R0: beta/gamma}

assumptions:
  intervention:
    useless: {}
    works:
      events:
        closure: {at: 2021-03-01, set: {k: cut}}
  counts:
    poisson: {noise: {family: poisson}}
    overdispersed: {noise: {family: negative_binomial, size: size}}
