"""Gives each accelerator model one short name, however a provider spells it."""

import re

_IGNORED_WORDS = re.compile(
    r"NVIDIA|TESLA|AMD|INSTINCT|MEGA|SXM[0-9]?|PCIE|NVL|NVLINK|OAM|HBM[0-9]E?|[0-9]+GI?B"
)
# These models come with two sizes of memory. The larger keeps its size in its name, because a job for it does
# not fit the smaller.
_LARGER_MEMORY = {"A100": "80GB", "V100": "32GB"}
_TPU = re.compile(r"TPU(V?[0-9].*)")


def model_of(accelerator_type: str | None) -> str | None:
    """`NVIDIA_H100_MEGA_80GB` and `h100` are both `H100`, and `TPU_V6E` is `TPU-v6e`."""
    words = re.findall(r"[A-Z0-9]+", (accelerator_type or "").upper())
    if tpu := _TPU.fullmatch("".join(words)):
        return f"TPU-{tpu[1].lower().replace('litepod', 'e')}"
    model = "-".join(word for word in words if not _IGNORED_WORDS.fullmatch(word))
    larger = _LARGER_MEMORY.get(model)
    return f"{model}-{larger}" if larger in (word.replace("GIB", "GB") for word in words) else model or None
