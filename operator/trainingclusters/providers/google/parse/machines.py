"""The accelerators that come with a Compute Engine machine type."""

import re
from typing import NamedTuple


class Accelerators(NamedTuple):
    model: str | None
    per_node: int | None


# In these families the name ends in the count: a3-ultragpu-8g, ct6e-standard-4t.
_COUNTED = re.compile(r"([a-z0-9]+-[a-z]+)-([0-9]{1,2})[gt](-[a-z]+)*")
_MODELS = {
    "a2-highgpu": "NVIDIA_TESLA_A100",
    "a2-megagpu": "NVIDIA_TESLA_A100",
    "a2-ultragpu": "NVIDIA_A100_80GB",
    "a3-edgegpu": "NVIDIA_H100_80GB",
    "a3-highgpu": "NVIDIA_H100_80GB",
    "a3-megagpu": "NVIDIA_H100_MEGA_80GB",
    "a3-ultragpu": "NVIDIA_H200_141GB",
    "a4-highgpu": "NVIDIA_B200",
    "a4x-highgpu": "NVIDIA_GB200",
    "a4x-maxgpu": "NVIDIA_GB300",
    "ct3-hightpu": "TPU_V3",
    "ct3p-hightpu": "TPU_V3",
    "ct4p-hightpu": "TPU_V4",
    "ct5l-hightpu": "TPU_V5E",
    "ct5lp-hightpu": "TPU_V5E",
    "ct5p-hightpu": "TPU_V5P",
    "ct6e-standard": "TPU_V6E",
    "tpu7x-standard": "TPU_7X",
}
# In these families the name ends in the CPU count, which is mapped to the GPU count. The smallest G4 types
# have a fraction of a GPU, and are left out.
_SIZED = {
    "g2": ("NVIDIA_L4", {"4": 1, "8": 1, "12": 1, "16": 1, "24": 2, "32": 1, "48": 4, "96": 8}),
    "g4": ("NVIDIA_RTX_PRO_6000", {"48": 1, "96": 2, "192": 4, "384": 8}),
}
# N1 is not here: GPUs can be attached to it.
_CPU_ONLY = re.compile(r"c2d?|c3d?|c4[ad]?|e2|h3|h4d|m[1-4]|n2d?|n4[ad]?|t2[ad]|x4|z3")


def accelerators(machine_type: str | None) -> Accelerators:
    family, _, size = (machine_type or "").partition("-")
    if (counted := _COUNTED.fullmatch(machine_type or "")) and counted[1] in _MODELS:
        return Accelerators(_MODELS[counted[1]], int(counted[2]))
    if family in _SIZED:
        model, counts = _SIZED[family]
        return Accelerators(model, counts.get(size.removeprefix("standard-")))
    return Accelerators(None, 0 if _CPU_ONLY.fullmatch(family) else None)


def is_tpu(model: str | None) -> bool:
    return model is not None and model.startswith("TPU")
