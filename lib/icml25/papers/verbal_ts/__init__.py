"""Generating time series from text (Gu, Li, Jing and Ren, 2025)."""

from icml25.extras import needs_models

with needs_models("verbal-ts"):
    from icml25.papers.verbal_ts.api import SeriesGenerator, fit

__all__ = ["SeriesGenerator", "fit"]
