"""The tests behind the flags of a fit."""
