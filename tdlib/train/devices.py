"""TRANSITIONAL."""

from tdlib.devices import *  # noqa: F403
