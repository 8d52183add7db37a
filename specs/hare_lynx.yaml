# yaml-language-server: $schema=../aicsel/spec/schema.json
title: Hare and lynx
data: ../data/hare_lynx.csv
time: year
start: 1900

parameters:
  a: [0.01, 3]                   # estimated, within bounds
  b: positive                    # estimated, no bounds known
  c: [0.01, 3]
  e: positive
  v: [0, 1]
  f: [0, 1]
  R0: [1, 100]
  F0: [1, 100]
odes:
  R: a*R - v*R^2 - b*R*F/(1 + f*R)
  F: -c*F + e*R*F/(1 + f*R)
initial: {R: R0, F: F0}
observe: {hare: R, lynx: F}      # data column: formula
noise: {sigma: shared}

assumptions:
  prey:
    exponential: {parameters: {v: 0}}
    logistic: {}
  response:
    linear: {parameters: {f: 0}}
    saturating: {}
