"""The default test of whether the errors are independent, and of how they depart from that."""
