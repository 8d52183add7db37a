# yaml-language-server: $schema=../aicsel/spec/schema.json
title: Regulation of NMT1 by mTOR under rapamycin (simulated data)
data: ../data/mtor.csv
datasets: replicate
parameters:
  alpha_T: [1e-3, 100]
  K_T: [1e-3, 100]
  alpha_Tp: [1e-3, 100]
  K_Tp: [1e-3, 100]
  Pi_T: [0, 10]
  delta_Tp: [0, 10]
  alpha_N: [1e-3, 100]
  K_N: [1e-3, 100]
  Pi_N: [1e-3, 10]
  delta_Np: [1e-3, 10]
  gamma: [1e-3, 100]
  kappa: [0, 100]
  delta_Rc: [0, 100]
  beta: [0, 10]
  T_total: 1
  R: 1
reactions:
  phosphorylation: T -> Tp; alpha_T*T/(K_T + T)
  dephosphorylation: Tp -> T; alpha_Tp*Tp/(K_Tp + Tp)
  nmt_synthesis: -> N; Pi_N
  nmt_phosphorylation: N -> Np; alpha_N*Tp*N/(K_N + N)
  nmt_degradation: Np -> ; delta_Np*Np
  binding: T -> Rc; gamma*R*T
initial: {T: T_total - 0.6, Tp: 0.6, N: 0.3, Np: 0.3, Rc: 0}
observe: {pmTOR: Tp, mTOR: T + Tp + Rc, NMT1: N + Np}
noise: {sigma: shared}
assumptions:
  binding:
    reversible:
      reactions: {release: Rc -> T; kappa*Rc}
    irreversible:
      reactions: {clearance: Rc -> ; delta_Rc*Rc}
  feedback:
    no: {}
    yes:
      reactions: {feedback: T -> ; beta*T*N}
  mtor:
    turnover:
      reactions: {synthesis: -> T; Pi_T, degradation: Tp -> ; delta_Tp*Tp}
    constant:
      parameters: {T_total: [0.6, 3]}
models:
  NTRr: {assume: {binding: reversible, feedback: no, mtor: turnover}}
  NTtRr: {assume: {binding: reversible, feedback: no, mtor: constant}}
  NTRi: {assume: {binding: irreversible, feedback: no, mtor: turnover}}
  NTRrf: {assume: {binding: reversible, feedback: yes, mtor: turnover}}
  NTRif: {assume: {binding: irreversible, feedback: yes, mtor: turnover}}
