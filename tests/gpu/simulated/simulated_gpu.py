"""A GPU that computes on the CPU, but is as strict as CUDA.

It refuses tensors of the host among its own, counts each call that would make the host wait, leaves a
download unfinished until it is waited for, and fails on request.
"""

import os
import threading
from contextlib import contextmanager, nullcontext
from pathlib import Path
from types import ModuleType

import torch
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

aten = torch.ops.aten
WAITING = {
    aten._local_scalar_dense,
    aten.nonzero,
    aten._unique2,
    aten.masked_select,
    aten.equal,
    aten.bincount,
}
COMPOSITE = {aten.to, aten.item, aten.is_nonzero, aten.conv2d}
INDEXING = {aten.index, aten.index_put_, aten._index_put_impl_}


class Card:
    """What the tests read and set."""

    waits = 0
    free_bytes = 80 << 30
    batches = []  # noqa: RUF012
    """How many tiles each upload held."""
    before_convolution = staticmethod(lambda features: None)
    after_convolution = staticmethod(lambda result: None)
    spoiled = False


class Thread(threading.local):
    device = 0
    downloads = ()


thread = Thread()


class OnGpu(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, held, device):
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset(), "dtype": held.dtype}
        with torch.inference_mode(False):  # Or it could not be a view of a weight.
            tensor = torch.Tensor._make_wrapper_subclass(cls, held.shape, **layout, device=device)
        tensor.held = held
        return tensor

    def __repr__(self):
        return f"OnGpu({self.held})"

    def __deepcopy__(self, memo):
        return self.detach().clone().requires_grad_(self.requires_grad)

    @classmethod
    def __torch_dispatch__(cls, function, types, arguments=(), options=None):
        options, kind = dict(options or {}), function.overloadpacket
        tensors = [each for each in tree_leaves((arguments, options)) if isinstance(each, torch.Tensor)]
        (device,) = {each.device for each in tensors if isinstance(each, OnGpu)}
        if Card.spoiled:
            raise torch.AcceleratorError("CUDA error: an illegal memory access was encountered")
        if kind in COMPOSITE:  # Inference mode leaves them whole.
            return function.decompose(*arguments, **options)
        if kind is aten._to_copy:
            target, non_blocking = options.pop("device", device), options.pop("non_blocking", False)
            made = function(arguments[0].held, **options)
            Card.waits += target.type == "cpu" and not non_blocking
            return made if target.type == "cpu" else OnGpu(made, target)
        if kind is aten.copy_:
            return copied(*arguments, **options)
        if any(not isinstance(each, OnGpu) and each.ndim for each in tensors):
            raise AssertionError(f"{function} was given tensors of both the host and {device}")
        by_mask = kind in INDEXING and any(x is not None and x.dtype == torch.bool for x in arguments[1])
        Card.waits += kind in WAITING or by_mask
        if options.pop("device", None) not in (None, device):
            raise AssertionError(f"{function} makes a tensor elsewhere")
        held, options = tree_map(lambda each: getattr(each, "held", each), (arguments, options))
        is_convolution = kind in (aten.convolution, aten._convolution)
        result = convolved(*held[:9]) if is_convolution else function(*held, **options)
        given = {id(each.held): each for each in tensors if isinstance(each, OnGpu)}
        kept = given if function._schema.is_mutable else {}
        wrapped = lambda each: kept[id(each)] if id(each) in kept else OnGpu(each, device)  # noqa: E731
        return tree_map(lambda each: wrapped(each) if isinstance(each, torch.Tensor) else each, result)


def copied(target, source, non_blocking=False):
    if not isinstance(target, OnGpu) and non_blocking:
        assert target.is_pinned(), "a download into ordinary memory waits"
        thread.downloads += ((target.fill_(1), source.held.clone()),)
        return target
    if isinstance(target, OnGpu) != isinstance(source, OnGpu) and source.ndim:
        Card.waits += not (non_blocking and source.is_pinned())
        Card.batches += [len(source)] * (non_blocking and source.ndim == 4)
    getattr(target, "held", target).copy_(getattr(source, "held", source))
    return target


def convolved(features, weight, bias, *geometry):
    """In float32, which any CPU is quick at, and then rounded as a GPU would."""
    Card.before_convolution(features)
    fault = os.environ.get("SIMULATED_FAULT")  # A file that is deleted as the fault strikes.
    if fault and features.shape[-1] > 16 and Path(fault).exists():
        Card.spoiled = True
        Path(fault).unlink(missing_ok=True)
    if os.environ.get("SIMULATED_NO_KERNELS"):
        raise torch.AcceleratorError("CUDA error: no kernel image is available for execution on the device")
    floats = (None if each is None else each.float() for each in (features, weight, bias))
    result = aten.convolution(*floats, *geometry).to(features.dtype)
    Card.after_convolution(result)
    return result


class Stream:
    def __init__(self, *_, **__):
        pass

    def wait_stream(self, _):
        pass

    record = wait_stream

    def synchronize(self):
        Card.waits += 1
        for target, source in thread.downloads:
            target.copy_(source)
        thread.downloads = ()


@contextmanager
def device(gpu):
    before, thread.device = thread.device, gpu.index
    try:
        yield
    finally:
        thread.device = before


def allocated(make):
    def allocate(*shape, device=None, pin_memory=None, **options):
        assert device.index == thread.device, f"a thread of GPU {thread.device} takes memory on {device}"
        return OnGpu(make(*shape, **options), device)

    return allocate


def install():
    module = ModuleType("gpus")
    vars(module).update(
        is_available=lambda: True,
        is_initialized=lambda: True,
        _is_in_bad_fork=lambda: False,
        manual_seed_all=lambda _: None,
        device_count=lambda: 2,
        current_device=lambda: thread.device,
        mem_get_info=lambda _: (Card.free_bytes, Card.free_bytes),
        memory_reserved=lambda _: 0,
        memory_allocated=lambda _: 0,
        is_bf16_supported=lambda **_: False,
        device=device,
        stream=nullcontext,
        default_stream=Stream,
        Stream=Stream,
        Event=Stream,
    )
    _setup_privateuseone_for_python_backend("simulated", module)
    module.kernels = kernels = torch.library.Library("aten", "IMPL")
    kernels.impl("empty.memory_format", allocated(torch.empty), "PrivateUse1")
    kernels.impl("empty_strided", allocated(torch.empty_strided), "PrivateUse1")
    kernels.impl(
        "_copy_from", lambda source, target, quick=False: copied(target, source, quick), "PrivateUse1"
    )
    for name in ("arange.start_out", "eye.m_out"):
        function = getattr(getattr(aten, name.split(".")[0]), name.split(".")[1])
        kernels.impl(name, lambda *a, out, f=function: OnGpu(f(*a, out=out.held), out.device), "PrivateUse1")
    empty, pinned = torch.empty, set()

    def empty_or_pinned(*shape, pin_memory=False, **options):
        tensor = empty(*shape, **options)
        if not isinstance(tensor, OnGpu):
            (pinned.add if pin_memory else pinned.discard)(tensor.data_ptr())
        return tensor

    torch.empty = empty_or_pinned
    torch.Tensor.is_pinned = lambda tensor: not isinstance(tensor, OnGpu) and tensor.data_ptr() in pinned

    from wsisr.models import devices

    devices.GPU = "simulated"
