# yaml-language-server: $schema=../aicsel/spec/schema.json
title: Oral theophylline, subject by subject
data: {file: ../data/theophylline.csv, where: subject <= 4}
time: time_h
datasets: subject                # each subject is fitted and ranked apart

parameters:
  ka: [0.2, 50]                  # the ranges keep absorption faster than elimination
  ke: [0.005, 0.2]
  V: positive
  lag: [0, 1]
reactions:
  absorption: gut -> blood; ka*gut
  elimination: blood -> ; ke*blood
initial: {gut: 0, blood: 0}
events:
  dose: {at: lag, add: {gut: dose_mg_per_kg}}
observe: {conc: blood/V}
derive: {half_life: log(2)/ke}

models:
  immediate: {parameters: {lag: 0}}
  delayed: {}
