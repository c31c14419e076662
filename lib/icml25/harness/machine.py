"""The machine that trials run on: its processor, cores, libraries and devices."""

import importlib.metadata
import importlib.util
import os
import platform
import re
import sys
from functools import cache
from pathlib import Path

from icml25.errors import InputError

LIBRARIES = ("icml25", "numpy", "scipy", "pandas", "numba", "highspy")
OPTIONAL = {
    "torch": "torch",
    "transformers": "transformers",
    "sklearn": "scikit-learn",
    "gymnasium": "gymnasium",
}
DEVICE_VARIABLE = "ICML25_DEVICE"  # how a worker learns of --device

_version = cache(importlib.metadata.version)
_devices_used: set[str] = set()


@cache
def hardware() -> str:
    """The processor's name. Linux adds its family and model, since cloud hosts share one name."""
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.is_file() else ""
    fields = dict(re.findall(r"^(model name|cpu family|model)\s*: (.+)$", text, re.MULTILINE))
    name = fields.get("model name") or platform.processor() or "unknown processor"
    model = [f"{key} {fields[key]}" for key in ("cpu family", "model") if key in fields]
    return ", ".join([name, *model, f"{platform.system()} {platform.machine()}"])


def versions() -> dict[str, str]:
    """The versions of Python and of the libraries that do the arithmetic."""
    used = (*LIBRARIES, *(name for module, name in OPTIONAL.items() if module in sys.modules))
    return {"python": platform.python_version(), **{name: _version(name) for name in used}}


def device() -> str:
    """The PyTorch device for a trial."""
    chosen = resolve_device(os.environ.get(DEVICE_VARIABLE, "auto"))
    _devices_used.add(chosen)
    return chosen


def resolve_device(asked: str) -> str:
    """`asked`, once checked. `auto` is a CUDA device if there is one, or else the CPU."""
    check_device(asked)
    if asked == "auto":
        return "cuda" if importlib.import_module("torch").cuda.is_available() else "cpu"
    return asked


def used_hardware() -> str:
    """The processor, and any accelerator that `device` has handed to this process's trials."""
    return " + ".join([hardware(), *sorted(_devices_used - {"cpu"})])


def check_device_name(device: str) -> None:
    """Refuse a device that is misspelt."""
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", str(device)):
        raise InputError(f"Unknown device {device!r}. Choose from: auto, cpu, cuda, cuda:N, mps.")


def check_device(device: str) -> None:
    """Refuse a device that is misspelt or absent. Only asking for an accelerator loads PyTorch."""
    check_device_name(device)
    if device in ("auto", "cpu"):
        return
    if importlib.util.find_spec("torch") is None:
        raise InputError(f"The device {device!r} needs PyTorch. Install it, or choose auto or cpu.")
    torch = importlib.import_module("torch")
    count = torch.backends.mps.is_available() if device == "mps" else torch.cuda.device_count()
    if int(device.partition(":")[2] or 0) >= count:
        raise InputError(f"This machine has no device {device!r}. Choose auto or cpu.")
