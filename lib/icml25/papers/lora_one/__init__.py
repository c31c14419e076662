"""Low-rank adapters that start from one full gradient step (Zhang, Liu and Chen, 2025)."""

from icml25.extras import needs_models

with needs_models("lora-one"):
    from icml25.papers.lora_one.adapter import Adapter
    from icml25.papers.lora_one.api import lora_one

__all__ = ["Adapter", "lora_one"]
