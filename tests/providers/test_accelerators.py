import pytest
from hypothesis import given
from hypothesis import strategies as st

from trainingclusters.providers.accelerators import model_of


@pytest.mark.parametrize(
    ("model", "names"),
    [
        ("H100", ["NVIDIA_H100_80GB", "NVIDIA_H100_MEGA_80GB", "H100", "h100", "NVIDIA H100 SXM5 80GB HBM3"]),
        ("H200", ["NVIDIA_H200_141GB"]),
        ("A100", ["NVIDIA_TESLA_A100", "A100-40GB"]),
        ("A100-80GB", ["NVIDIA_A100_80GB", "a100_80gb", "NVIDIA A100-SXM4-80GB"]),
        ("B200", ["NVIDIA_B200"]),
        ("GB200", ["NVIDIA_GB200"]),
        ("RTX-PRO-6000", ["NVIDIA_RTX_PRO_6000"]),
        ("TPU-v6e", ["TPU_V6E"]),
        ("TPU-v5e", ["TPU_V5E", "TPU_V5_LITEPOD"]),
        ("TPU-7x", ["TPU_7X", "TPU7X"]),
        (None, [None, "", "NVIDIA", "--"]),
    ],
)
def test_one_name_for_each_model(model, names):
    assert {model_of(name) for name in names} == {model}


@given(st.text("NVIDAHTPU_ -0178GBve", max_size=30))
def test_a_short_name_is_its_own_short_name(name):
    assert model_of(model_of(name)) == model_of(name)
