"""Building blocks for networks that several papers share."""
