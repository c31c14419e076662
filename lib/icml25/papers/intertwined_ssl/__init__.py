"""Self-supervised features of content and position (Liu, Suganuma and Okatani, 2025)."""

from icml25.extras import needs_models

with needs_models("intertwined-ssl"):
    from icml25.papers.intertwined_ssl.api import Backbone, pretrain
    from icml25.papers.intertwined_ssl.parts import PositionField, PositionMask

__all__ = ["Backbone", "PositionField", "PositionMask", "pretrain"]
