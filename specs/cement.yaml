# yaml-language-server: $schema=../aicsel/spec/schema.json
title: Heat of setting cement, all subsets
data: ../data/cement.csv
parameters: {b0: real, b1: real, b2: real, b3: real, b4: real}
observe: {y: b0 + b1*X1 + b2*X2 + b3*X3 + b4*X4}
assumptions:
  x1: {on: {}, off: {parameters: {b1: 0}}}
  x2: {on: {}, off: {parameters: {b2: 0}}}
  x3: {on: {}, off: {parameters: {b3: 0}}}
  x4: {on: {}, off: {parameters: {b4: 0}}}
