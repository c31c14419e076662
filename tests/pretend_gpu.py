"""A pretend CUDA device, for machines with none. It computes on the CPU, and keeps CUDA's rules.

An operation may not mix devices, NumPy may not read the device's memory, and a random generator
serves one device. It cannot show a missing kernel, a lack of memory or other rounding.
"""

from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

PRETENDED = {"device": torch.device("cuda:0"), "is_cpu": False}
MAY_MIX = {"copy_", "expand_as", "view_as", "_has_compatible_shallow_copy_type", "__set__"}
MAY_MIX |= {"__deepcopy__"}
MOVES = {"to", "cpu", "cuda", "type_as", "as_tensor", "tensor", "asarray"}


def on_gpu(tensor):
    with torch._C.DisableTorchFunction():
        while torch._C._functorch.is_functorch_wrapped_tensor(tensor):
            tensor = torch._C._functorch.get_unwrapped(tensor)
        return getattr(tensor.untyped_storage(), "on_gpu", False)


def mark(tensor):
    while torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        tensor = torch._C._functorch.get_unwrapped(tensor)
    tensor.untyped_storage().on_gpu = True


def tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def is_device(value):
    return isinstance(value, torch.device | str) and str(value).startswith(("cpu", "cuda"))


class Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls)

    def __init__(self, device="cpu"):
        self.on_gpu = str(device).startswith("cuda")


class PretendGPU(TorchFunctionMode):
    """Within this block, `cuda` is a device. `operations` counts what has run on it."""

    operations = 0

    def __enter__(self):
        self.patches = [
            mock.patch("torch.Generator", Generator),
            mock.patch("torch.cuda.device_count", return_value=1),
            mock.patch("torch.cuda.get_device_name", return_value="Pretend GPU"),
            # Its global generator is the CPU's.
            *map(mock.patch, ("torch.cuda.get_rng_state", "torch.cuda.set_rng_state")),
            *map(mock.patch, ("torch.cuda.device", "torch.cuda.manual_seed")),
        ]
        for patch in self.patches:
            patch.start()
        return super().__enter__()

    def __exit__(self, *error):
        for patch in self.patches:
            patch.stop()
        return super().__exit__(*error)

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, dict(kwargs or {})
        if name in ("device", "_parse_to"):
            return function(*args, **kwargs)
        inputs = tensors((args, kwargs))
        gpu = any(map(on_gpu, inputs))
        if gpu and name == "__get__" and function.__self__.__name__ in PRETENDED:
            return PRETENDED[function.__self__.__name__]
        if gpu and name in ("numpy", "__array__"):
            raise TypeError("NumPy cannot read a tensor on the GPU.")

        asked = [kwargs.get("device"), *(args[1:] if name == "to" else ()), name]
        if named := next(filter(is_device, asked), None):
            gpu = str(named).startswith("cuda")
            if "device" in kwargs:
                kwargs["device"] = "cpu"
            if name == "to":
                args = [args[0], *("cpu" if is_device(arg) else arg for arg in args[1:])]
        elif name in ("to", "type_as"):
            gpu = on_gpu(inputs[-1])
        elif name in MAY_MIX:
            gpu = on_gpu(inputs[0])
        elif gpu:
            self.check(name, args, inputs)
        generator = kwargs.get("generator")
        if generator is not None and getattr(generator, "on_gpu", False) != gpu:
            raise RuntimeError(f"{name} was given a generator of another device.")

        result = (Tensor.cpu if name == "cuda" else function)(*args, **kwargs)
        if name in MOVES and (gpu != on_gpu(result)):
            result = result.clone()  # it may still share the memory that it came from
        if gpu:
            self.operations += 1
            for tensor in tensors(result):
                mark(tensor)
        return result

    def check(self, name, args, inputs):
        if name in ("__getitem__", "__setitem__") and on_gpu(args[0]):
            # An index may be on the CPU, and so may what is written to a slice.
            inputs = tensors(args[2:]) if tensors(args[1]) else []
        elif name == "__setitem__" and not tensors(args[1]):
            inputs = []
        if any(tensor.ndim and not on_gpu(tensor) for tensor in inputs):
            raise RuntimeError(f"{name} was given tensors on two devices.")
