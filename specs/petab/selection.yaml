# Is the conversion reversible, and is its product lost? The measurements are simulated.
format_version: 1.0.0
criterion: AICc
method: brute_force
model_space_files: [model_space.tsv]
