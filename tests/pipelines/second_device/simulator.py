"""A second device, which computes on the CPU and refuses what CUDA or MPS would.

Importing this makes it the process's GPU for good. It has none of CUDA's kernels, autocast, Inductor or NCCL.
"""

from collections import Counter
from dataclasses import dataclass, field

import torch
from torch.utils import backend_registration

NAME = "simulated"
aten = torch.ops.aten
_COPIES = {aten.copy_.default, aten._to_copy.default}
_INDEXING = {aten.index.Tensor, aten.index_put.default, aten.index_put_.default, aten._index_put_impl_.default}


@dataclass
class State:
    operations: Counter = field(default_factory=Counter)
    failure: Exception | None = None  # What every operation raises.


state = State()


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, values):
        if values.dtype == torch.float64:
            raise TypeError("The simulated device has no float64.")
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset(), "dtype": values.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, values.shape, device=DEVICE, **layout)
        tensor.on_cpu = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return _run(operation, *args, **(kwargs or {}))

    def __repr__(self):
        return f"OnDevice({self.on_cpu})"

    def tolist(self):
        return self.cpu().tolist()

    def numpy(self):
        raise TypeError("Cannot convert a tensor on the simulated device to numpy.")


def _mapped(function, given):
    return type(given)(_mapped(function, part) for part in given) if type(given) in (list, tuple) else function(given)


def _run(operation, *args, **kwargs):
    if state.failure:
        raise state.failure
    state.operations[operation.overloadpacket.__name__] += 1
    originals = {}

    def unwrap(given, *, may_be_on_cpu):
        if isinstance(given, OnDevice):
            originals[id(given.on_cpu)] = given
            return given.on_cpu
        if isinstance(given, torch.Tensor):
            if given.ndim and not may_be_on_cpu:
                raise RuntimeError(f"{operation} expected all tensors to be on the same device.")
            originals[id(given)] = given
        if isinstance(given, torch.Generator):
            raise RuntimeError(f"{operation} expected a generator of the simulated device.")
        return torch.device("cpu") if isinstance(given, torch.device) else given

    def unwrapped(place, given):
        is_index = operation in _INDEXING and place == 1 and isinstance(args[0], OnDevice)
        return _mapped(lambda part: unwrap(part, may_be_on_cpu=is_index or operation in _COPIES), given)

    def wrap(found):
        if not isinstance(found, torch.Tensor):
            return found
        if operation._schema.is_mutable and id(found) in originals:
            return _reshaped(originals[id(found)], found)
        return OnDevice(found)

    result = operation(
        *(unwrapped(*each) for each in enumerate(args)), **{k: unwrapped(k, v) for k, v in kwargs.items()}
    )
    return result if kwargs.get("device") == torch.device("cpu") else _mapped(wrap, result)


def _reshaped(tensor, values):
    """Follow an operation such as `squeeze_`, which changes a tensor's shape in place."""
    if (tensor.shape, tensor.stride()) != (values.shape, values.stride()):
        tensor.data = OnDevice(values)
    return tensor


class _Backend(backend_registration._DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.float16]


backend_registration._setup_privateuseone_for_python_backend(NAME, _Backend())
DEVICE = torch.device(NAME, 0)
_no_autocast = torch.library.Library("_", "IMPL")
_no_autocast.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
# These have no tensor of the device among their arguments, or are called where subclasses are not asked.
_library = torch.library.Library("aten", "IMPL")
for _operation in (
    *(aten.empty.memory_format, aten.empty_strided.default, aten.copy_.default, aten.eye.default),
    *(aten.arange.default, aten.arange.start, aten.arange.start_step),
):
    _library.impl(_operation, lambda *args, _own=_operation, **kwargs: _run(_own, *args, **kwargs), "PrivateUse1")
