# yaml-language-server: $schema=../aicsel/spec/schema.json
title: Does puromycin change Vm, Km or both?
data: ../data/puromycin.csv
parameters: {Vm: positive, Km: positive}
observe: {rate: Vm*conc/(Km + conc)}
assumptions:
  vm: {same: {}, differs: {parameters: {Vm: {range: positive, per: state}}}}
  km: {same: {}, differs: {parameters: {Km: {range: positive, per: state}}}}
