# yaml-language-server: $schema=../aicsel/spec/schema.json
# The five models of Harrington, Ho and Meshkat (2019). Only the first state is measured.
title: Five models of one cycle (simulated data)
data: ../data/rejection.csv

parameters: {x1_0: real, x2_0: real, x3_0: real}
initial: {x1: x1_0, x2: x2_0, x3: x3_0}
observe: {y: x1}

models:
  lotka_volterra_2:
    parameters: {p1: positive, p2: positive, p3: positive, p4: positive}
    odes:
      x1: p1*x1 - p2*x1*x2
      x2: -p3*x2 + p4*x1*x2
  lotka_volterra_3:
    parameters:
      {p1: positive, p2: positive, p3: positive, p4: positive, p5: positive, p6: positive,
       p7: positive}
    odes:
      x1: p1*x1 - p2*x1*x2
      x2: -p3*x2 + p4*x1*x2 - p5*x2*x3
      x3: -p6*x3 + p7*x2*x3
  lorenz:
    parameters: {p1: positive, p2: positive, p3: positive}
    odes:
      x1: p1*(x2 - x1)
      x2: x1*(p2 - x3) - x2
      x3: x1*x2 - p3*x3
  compartments_2:
    parameters: {a11: real, a12: real, a21: real, a22: real}
    odes:
      x1: a11*x1 + a12*x2
      x2: a21*x1 + a22*x2
  compartments_3:
    parameters:
      {a11: real, a12: real, a13: real, a21: real, a22: real, a23: real, a31: real, a32: real,
       a33: real}
    odes:
      x1: a11*x1 + a12*x2 + a13*x3
      x2: a21*x1 + a22*x2 + a23*x3
      x3: a31*x1 + a32*x2 + a33*x3
