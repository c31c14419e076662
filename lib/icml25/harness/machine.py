"""The machine that trials run on: its processor, cores, libraries and devices."""

import importlib.metadata
import importlib.util
import platform
import re
from functools import cache
from pathlib import Path

from icml25.errors import InputError

LIBRARIES = ("icml25", "numpy", "scipy", "pandas", "numba", "highspy")


@cache
def hardware() -> str:
    """The processor's name. Linux adds its family and model, since cloud hosts share one name."""
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.is_file() else ""
    fields = dict(re.findall(r"^(model name|cpu family|model)\s*: (.+)$", text, re.MULTILINE))
    name = fields.get("model name") or platform.processor() or "unknown processor"
    model = [f"{key} {fields[key]}" for key in ("cpu family", "model") if key in fields]
    return ", ".join([name, *model, f"{platform.system()} {platform.machine()}"])


@cache
def versions() -> dict[str, str]:
    """The versions of Python and of the libraries that do the arithmetic."""
    libraries = {name: importlib.metadata.version(name) for name in LIBRARIES}
    return {"python": platform.python_version(), **libraries}


def check_device(device: str) -> None:
    """Refuse a device that is misspelt or absent. Only asking for an accelerator loads PyTorch."""
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", str(device)):
        raise InputError(f"Unknown device {device!r}. Choose from: auto, cpu, cuda, cuda:N, mps.")
    if device in ("auto", "cpu"):
        return
    if importlib.util.find_spec("torch") is None:
        raise InputError(f"The device {device!r} needs PyTorch. Install it, or choose auto or cpu.")
    torch = importlib.import_module("torch")
    count = torch.backends.mps.is_available() if device == "mps" else torch.cuda.device_count()
    if int(device.partition(":")[2] or 0) >= count:
        raise InputError(f"This machine has no device {device!r}. Choose auto or cpu.")
