# yaml-language-server: $schema=../aicsel/spec/schema.json
title: Mean blood pressure (simulated data)
data: ../data/blood_pressure.csv
parameters: {mu: real}
observe: {pressure: mu}
