# The measurements are simulated, with k_on = 0.8, k_off = 0.3, k_loss = 0 and sd = 0.03.
format_version: 1
parameter_file: parameters.tsv
problems:
  - sbml_files: [model.xml]
    condition_files: [conditions.tsv]
    observable_files: [observables.tsv]
    measurement_files: [measurements.tsv]
