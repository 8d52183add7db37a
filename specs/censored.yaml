# yaml-language-server: $schema=../aicsel/spec/schema.json
title: Which noise suits a decay to below the detection limit? (simulated data)
data: ../data/censored.csv       # a cell like <0.2 counts as the probability of lying below

parameters: {k: positive, x0: positive, c: positive}
odes: {x: -k*x}
initial: {x: x0}
observe: {conc: x}

assumptions:
  error:
    additive: {}
    proportional: {noise: {sigma: c*pred}}
    log: {noise: {family: lognormal}}
