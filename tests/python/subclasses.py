"""A wrapper subclass in the style of low-bit tensors."""

import torch


class Scaled(torch.Tensor):
    """Codes times a scale, which has either their shape or no axes."""

    @staticmethod
    def __new__(cls, codes, scale, bits=8):
        return torch.Tensor._make_wrapper_subclass(cls, codes.shape, dtype=torch.float32)

    def __init__(self, codes, scale, bits=8):
        self.codes, self.scale, self.bits = codes, scale, bits

    def __tensor_flatten__(self):
        return ["codes", "scale"], self.bits

    @staticmethod
    def __tensor_unflatten__(parts, bits, _size, _strides):
        return Scaled(parts["codes"], parts["scale"], bits)

    def __repr__(self):
        return f"Scaled({self.codes}, {self.scale}, {self.bits})"

    @classmethod
    def __torch_dispatch__(cls, function, _types, arguments=(), _keywords=None):
        first, aten = arguments[0], torch.ops.aten
        if function is aten.copy_.default and isinstance(first, Scaled):
            source = arguments[1]
            first.codes.copy_(getattr(source, "codes", source))
            first.scale.copy_(getattr(source, "scale", 1))
            first.bits = getattr(source, "bits", first.bits)
            return first
        if function is aten.copy_.default:
            return first.copy_(arguments[1].codes * arguments[1].scale)
        if function in (aten.detach.default, aten.view.default):
            return Scaled(first.codes, first.scale, first.bits)
        raise NotImplementedError(function)


def scaled(whole, *, elementwise=False, bits=8):
    scale = whole / 4 if elementwise else whole.sum() / 4
    return Scaled(whole.to(torch.int8), scale, bits)
