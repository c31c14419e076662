"""Solving imaging inverse problems with stochastic deep restoration priors (Hu et al., 2025)."""

from icml25.extras import needs_models

with needs_models("sharp"):
    from icml25.papers.sharp.api import reconstruct, train_prior, train_prior_on_scans
    from icml25.papers.sharp.degradations import Degradations
    from icml25.papers.sharp.operators import Operator, blur, mri
    from icml25.papers.sharp.prior import Prior

__all__ = [
    "Degradations",
    "Operator",
    "Prior",
    "blur",
    "mri",
    "reconstruct",
    "train_prior",
    "train_prior_on_scans",
]
