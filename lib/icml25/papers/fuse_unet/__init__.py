"""A U-Net decoder that fuses the skips by a multistep solver (He, Min, Wang and He, 2025)."""

from icml25.extras import needs_models

with needs_models("fuse-unet"):
    from icml25.papers.fuse_unet.api import train_segmenter
    from icml25.papers.fuse_unet.method import FuseDecoder
    from icml25.papers.fuse_unet.segmenter import Segmenter

__all__ = ["FuseDecoder", "Segmenter", "train_segmenter"]
