# yaml-language-server: $schema=../aicsel/spec/schema.json
title: US population, 1790-2000
data: {file: ../data/census.csv, columns: {population: population_millions}}
parameters: {a: real, b: real, c: real, A: real}
models:
  quadratic:
    observe: {population: a*year^2 + b*year + c}
  exponential:
    observe: {population: exp(A + b*year)}
    noise: {family: lognormal}
