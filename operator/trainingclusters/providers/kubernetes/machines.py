"""The accelerators that come with a machine type, on the clouds whose Nodes may have no label for them."""

from trainingclusters.providers.google.parse import machines as google
from trainingclusters.providers.google.parse.machines import Accelerators

_G_SIZES = {"xlarge": 1, "2xlarge": 1, "4xlarge": 1, "8xlarge": 1, "16xlarge": 1}
_G_SIZES_TO_8 = _G_SIZES | {"12xlarge": 4, "24xlarge": 4, "48xlarge": 8}

# Each row has a model, a pattern for names, and the count for each value that fills the pattern in.
_FAMILIES: tuple[tuple[str, str, dict[str, int]], ...] = (
    # AWS
    ("V100", "p3.{}", {"2xlarge": 1, "8xlarge": 4, "16xlarge": 8}),
    ("V100-32GB", "p3dn.{}", {"24xlarge": 8}),
    ("A100", "p4d.{}", {"24xlarge": 8}),
    ("A100-80GB", "p4de.{}", {"24xlarge": 8}),
    ("H100", "p5.{}", {"4xlarge": 1, "48xlarge": 8}),
    ("H200", "{}.48xlarge", {"p5e": 8, "p5en": 8}),
    ("B200", "p6-b200.{}", {"48xlarge": 8}),
    ("B300", "p6-b300.{}", {"48xlarge": 8}),
    ("GB200", "p6e-gb200.{}", {"36xlarge": 4}),
    ("T4", "g4dn.{}", _G_SIZES | {"12xlarge": 4, "metal": 8}),
    ("A10G", "g5.{}", _G_SIZES_TO_8),
    ("L4", "g6.{}", _G_SIZES_TO_8),
    ("L40S", "g6e.{}", _G_SIZES_TO_8),
    ("Trainium", "{}", {"trn1.2xlarge": 1, "trn1.32xlarge": 16, "trn1n.32xlarge": 16}),
    ("Trainium2", "trn2.{}", {"48xlarge": 16}),
    # Azure
    ("V100", "standard_nc{}_v3", {"6s": 1, "12s": 2, "24s": 4, "24rs": 4}),
    ("V100-32GB", "standard_nd{}_v2", {"40rs": 8}),
    ("T4", "standard_nc{}as_t4_v3", {"4": 1, "8": 1, "16": 1, "64": 4}),
    ("A100", "standard_nd{}_v4", {"96asr": 8}),
    ("A100-80GB", "standard_{}_a100_v4", {"nc24ads": 1, "nc48ads": 2, "nc96ads": 4, "nd96amsr": 8}),
    ("H100", "standard_{}_h100_v5", {"nc40ads": 1, "nc80adis": 2, "nd96is": 8, "nd96isr": 8}),
    ("H200", "standard_{}_h200_v5", {"nd96isr": 8}),
    ("GB200", "standard_{}_gb200_v6", {"nd128isr_ndr": 4}),
    ("MI300X", "standard_{}_mi300x_v5", {"nd96is": 8, "nd96isr": 8}),
)
_BY_NAME = {
    pattern.format(size): Accelerators(model, count)
    for model, pattern, sizes in _FAMILIES
    for size, count in sizes.items()
}


def accelerators(machine_type: str | None) -> Accelerators:
    """AKS writes a type in either letter case, and SageMaker HyperPod puts `ml.` before it."""
    name = (machine_type or "").lower().removeprefix("ml.")
    return _BY_NAME.get(name) or google.accelerators(name)
