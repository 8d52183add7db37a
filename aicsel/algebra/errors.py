"""Exceptions that the algebra converts to the `reason` of a result."""

RANDOM_EFFECTS_REASON = "it has random effects; test the model without `random`"


class NotApplicableError(Exception):
    """A method does not apply to this model or these data. The message is the reason."""


class WorkLimitError(Exception):
    """A computation exceeded its deterministic limit on work."""
