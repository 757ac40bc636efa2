"""The simulators, which draw their own images."""
