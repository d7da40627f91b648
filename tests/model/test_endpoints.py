import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trainingclusters.model.endpoints import Address, AllowedEndpoint, is_allowed, location_of

ALLOWED = [
    AllowedEndpoint.parse("ml", "https://slurm.example.com:6820"),
    AllowedEndpoint.parse("*", "HTTPS://*.Hpc.example.com/"),
    AllowedEndpoint.parse("ml", "http://[fd00::1]"),
]


@pytest.mark.parametrize(
    ("namespace", "endpoint", "allowed"),
    [
        ("ml", "https://slurm.example.com:6820", True),
        ("ml", "HTTPS://Slurm.Example.com:6820/api/", True),
        ("ml", "http://[FD00::1]:80", True),
        ("any", "https://a.b.hpc.example.com:443", True),
        ("other", "https://slurm.example.com:6820", False),
        ("ml", "http://slurm.example.com:6820", False),
        ("ml", "https://slurm.example.com", False),
        ("ml", "https://x.slurm.example.com:6820", False),
        ("ml", "https://slurm.example.com.evil.example:6820", False),
        ("ml", "https://slurm.example.com:6820@evil.example", False),
        ("ml", "https://evil.example\\@slurm.example.com:6820", False),
        ("ml", "https://evil.example/a.hpc.example.com", False),
        ("ml", "https://evil.example#a.hpc.example.com", False),
        ("ml", "https://hpc.example.com", False),
        ("ml", "https://evilhpc.example.com", False),
    ],
)
def test_an_entry_allows_one_scheme_host_and_port(namespace, endpoint, allowed):
    assert is_allowed(ALLOWED, namespace, endpoint) is allowed


@pytest.mark.parametrize(
    "url", ["*", "https://*", "http://*.0.0.1", "https://a.*.com", "https://a.com/path", "a.com"]
)
def test_an_entry_that_would_allow_more_or_less_than_it_seems_to_is_refused(url):
    assert AllowedEndpoint.parse("ml", url) is None


@settings(max_examples=500)
@given(
    st.lists(st.sampled_from([*"/:@.#?\\%", "a", "B", "80", "[::1]", "..", "\n"]), max_size=6).map("".join)
)
def test_the_client_goes_to_the_address_that_was_checked(rest):
    if address := Address.parse(url := f"https://{rest}"):
        sent = httpx.URL(f"{url.rstrip('/')}/slurm")
        assert (sent.host, sent.port or 443, sent.raw_path) == (
            address.host.strip("[]"),
            address.port,
            f"{address.path}/slurm".encode(),
        )


def test_spellings_of_one_endpoint_are_one_location():
    assert {location_of(each) for each in ("https://Lab.example.com/", "https://lab.example.com:443")} == {
        "lab.example.com:443"
    }
