"""Teaching a language model to refuse, even after an answer has begun (Zhao et al., 2025)."""

from icml25.extras import needs_models

with needs_models("door"):
    from icml25.papers.door.answers import Answers
    from icml25.papers.door.api import Aligned, align
    from icml25.papers.door.objectives import alignment_loss

__all__ = ["Aligned", "Answers", "align", "alignment_loss"]
