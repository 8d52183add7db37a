# yaml-language-server: $schema=../aicsel/spec/schema.json
title: Influenza in a boarding school, 1978
data: ../data/influenza.csv
time: day
parameters: {N: 763, I0: 1, beta: positive, gamma: positive, sigma: positive}
define: {lambda: beta*I/N}
reactions:
  infection: S -> I; lambda*S
  recovery: I -> ; gamma*I
initial: {S: N - I0, E: 0, I: I0}
observe: {in_bed: I}
derive: {R0: beta/gamma}
models:
  SIR: {}
  SIR_free_I0:
    parameters: {I0: [0, 50]}
  SEIR:
    reactions:
      infection: S -> E; lambda*S
      onset: E -> I; sigma*E
