# yaml-language-server: $schema=../aicsel/spec/schema.json
title: Is the kinase under negative feedback? (simulated data)
data: ../data/western_blot.csv
experiments: [gel, condition]    # rows that agree on these are one simulation

parameters:
  basal: [1e-4, 1]
  k_on: [1e-3, 10]
  k_off: [1e-3, 10]
  k_fb: [1e-3, 100]
  d: [1e-3, 1]
  scale: {range: positive, per: gel}    # band intensities compare only within a gel
  present: 1                            # whether the ligand is in the medium
reactions:
  activation: X -> Xp; (basal + k_on*dose*present)*X    # `dose` is a column
  deactivation: Xp -> X; k_off*Xp
initial: {X: 1, Xp: 0, P: 0}
equilibrate: {present: 0}        # the cells rest without ligand before time 0
events:
  washout: {at: off_at, set: {present: 0}}
observe: {signal: scale*Xp}
noise: {family: lognormal}

assumptions:
  feedback:
    none: {}
    phosphatase:
      odes: {P: d*(Xp - P)}
      reactions: {induced: Xp -> X; k_fb*P*Xp}
