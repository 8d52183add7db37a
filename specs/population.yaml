# yaml-language-server: $schema=../aicsel/spec/schema.json
title: Oral theophylline in twelve subjects who differ
data: ../data/theophylline.csv
time: time_h
experiments: subject

parameters:                      # with `random`, these are the medians
  ka: [0.3, 50]                  # the ranges keep absorption faster than elimination
  CL: positive
  V: [0.1, 5]
reactions:
  absorption: gut -> blood; ka*gut
  elimination: blood -> ; CL/V*blood
initial: {gut: dose_mg_per_kg, blood: 0}
observe: {conc: blood/V}
derive: {half_life: log(2)*V/CL}

random: {ka: subject, CL: subject, V: subject}
models:
  pooled: {random: null}
  same_volume: {random: {V: null}}
  independent: {}
  correlated: {correlated: {disposition: [CL, V]}}
