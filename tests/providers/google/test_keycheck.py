import sys

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from trainingclusters.providers.google import keycheck

KEY = rsa.generate_private_key(65537, 2048)


def pem(key):
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def test_a_key_is_checked_once_and_in_another_process_which_then_ends(monkeypatch):
    children, checked_here = [], []
    start, load = keycheck._start, keycheck.load_pem_private_key

    def loading(*args, unsafe_skip_rsa_key_validation=False):
        checked_here.append(not unsafe_skip_rsa_key_validation)
        return load(*args, unsafe_skip_rsa_key_validation=unsafe_skip_rsa_key_validation)

    monkeypatch.setattr(keycheck, "_start", lambda: children.append(start()) or children[-1])
    monkeypatch.setattr(keycheck, "load_pem_private_key", loading)
    checker = keycheck.KeyChecker()
    assert [checker.load(pem(KEY)).private_numbers() for _ in range(2)] == [KEY.private_numbers()] * 2
    assert checked_here == [False, False]
    assert [child.returncode is not None for child in children] == [True]


def test_only_a_sound_rsa_key_is_loaded():
    good = KEY.private_numbers()
    unsound = rsa.RSAPrivateNumbers(
        good.p, good.q, good.d, good.dmp1 ^ 2, good.dmq1, good.iqmp, good.public_numbers
    ).private_key(unsafe_skip_rsa_key_validation=True)
    checker = keycheck.KeyChecker()
    for text in (pem(unsound), pem(ec.generate_private_key(ec.SECP256R1())), b"a\nb"):
        assert checker.load(text) is None


def test_a_child_that_dies_does_not_mark_the_key_invalid(monkeypatch):
    checker = keycheck.KeyChecker()
    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(sys, "executable", "false")
        checker.load(pem(KEY))
    assert checker.load(pem(KEY))


def test_a_huge_factor_is_refused_without_being_tested():
    good, prime = KEY.private_numbers(), 2**11213 - 1
    public = rsa.RSAPublicNumbers(65537, prime * good.q)
    slow = rsa.RSAPrivateNumbers(prime, good.q, good.d, good.dmp1, good.dmq1, good.iqmp, public)
    text = pem(slow.private_key(unsafe_skip_rsa_key_validation=True))
    assert not keycheck._is_quick_to_check(text)
    assert keycheck.KeyChecker().load(text) is None
