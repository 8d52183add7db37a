# yaml-language-server: $schema=../aicsel/spec/schema.json
title: Does the host bind one guest or two? (simulated data)
data: ../data/titration.csv

parameters:
  K1: positive
  K2: positive
  # For each signal: the free host's shift, and its change with one guest and with two.
  h_NH: real
  d1_NH: real
  d2_NH: real
  h_ArH1: real
  d1_ArH1: real
  d2_ArH1: real
  h_ArH2: real
  d1_ArH2: real
  d2_ArH2: real
define:
  Z: 1 + K1*G + K1*K2*G^2
  x1: K1*G/Z                     # the fraction of the host that holds one guest
  x2: K1*K2*G^2/Z
solve:                           # the free guest, from its mass balance
  G: {equation: G + host_M*(x1 + 2*x2) = guest_M, range: [0, guest_M]}
observe:
  NH: h_NH + d1_NH*x1 + d2_NH*x2
  ArH1: h_ArH1 + d1_ArH1*x1 + d2_ArH1*x2
  ArH2: h_ArH2 + d1_ArH2*x1 + d2_ArH2*x2
noise: {sigma: shared}           # all three are in ppm, and read alike

models:
  one_to_one: {parameters: {K2: 0}}
  noncooperative: {define: {K2: K1/4}}
  full: {}
