"""The marginal likelihood of a model with random effects. A group is one individual."""
