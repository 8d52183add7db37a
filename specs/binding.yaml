# yaml-language-server: $schema=../aicsel/spec/schema.json
title: Five binding models of a fluorescence titration (simulated data)
data: {file: ../data/binding.csv, columns: {G0: guest_uM}}
parameters: {H0: 5, K1: positive, K2: positive, F1: positive, F2: positive}
define:
  Z: 1 + K1*G + K1*K2*G^2
  HG: H0*K1*G/Z
  HG2: H0*K1*K2*G^2/Z
solve:
  G: {equation: G + HG + 2*HG2 = G0, range: [0, G0]}
observe: {quench: F1*HG + F2*HG2}
assumptions:
  sites:
    one: {parameters: {K2: 0}}
    two: {}
models:
  bm1to1: {assume: {sites: one}}
  bm1to2.deg.add: {assume: {sites: two}, define: {K2: K1/4, F2: 2*F1}}
  bm1to2.deg: {assume: {sites: two}, define: {K2: K1/4}}
  bm1to2.coop.add: {assume: {sites: two}, define: {F2: 2*F1}}
  bm1to2.coop: {assume: {sites: two}}
