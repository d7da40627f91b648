"""Validates tenants' private keys in a child process, which runs this same file.

A key must be validated, because OpenSSL may crash when it signs with an invalid one. Validation tests the
primes, for 0.05 to 0.3 s, and holds the GIL all that time, so in a thread it would still stop the event loop.
The parent writes each key to the child as a line of hex, and the child answers `1` or `0`.
"""

import faulthandler
import hashlib
import subprocess
import sys
import threading
from contextlib import suppress

from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key

CHECK_TIMEOUT = 20
MAX_FACTOR_BITS = 2200  # The prime factors of a 4096-bit key have about 2048.
MAX_CACHED_RESULTS = 10_000


class KeyChecker:
    """Checks one key at a time, in a child that lives only while keys are waiting for it."""

    def __init__(self) -> None:
        self._is_valid: dict[bytes, bool] = {}
        self._waiting: set[int] = set()
        """The threads that have a key to check."""
        self._lock = threading.Lock()
        self._child: subprocess.Popen[bytes] | None = None

    def load(self, pem: bytes) -> RSAPrivateKey | None:
        """Returns the key, or None if it is not a valid RSA key.

        This blocks, and raises `OSError` if the child gives no answer.
        """
        digest = hashlib.sha256(pem).digest()
        if (valid := self._is_valid.get(digest)) is None:
            valid = self._check(pem)
            if len(self._is_valid) >= MAX_CACHED_RESULTS:
                self._is_valid.clear()
            self._is_valid[digest] = valid
        key = load_pem_private_key(pem, None, unsafe_skip_rsa_key_validation=True) if valid else None
        return key if isinstance(key, RSAPrivateKey) else None

    def _check(self, pem: bytes) -> bool:
        self._waiting.add(threading.get_ident())
        with self._lock:
            answer = b""
            try:
                child = self._child = self._child or _start()
                assert child.stdin and child.stdout
                child.stdin.write(pem.hex().encode() + b"\n")
                answer = child.stdout.read(1)
            finally:
                self._waiting.remove(threading.get_ident())
                if self._child and not (answer and self._waiting):
                    with self._child:  # Closes the pipes, and waits.
                        self._child.kill()
                    self._child = None
        if not answer:
            raise ChildProcessError
        return answer == b"1"


def _start() -> subprocess.Popen[bytes]:
    # Without -P, a file beside this one would hide any library module of the same name.
    command, pipe = [sys.executable, "-P", __file__], subprocess.PIPE
    return subprocess.Popen(command, bufsize=0, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)


def _is_quick_to_check(pem: bytes) -> bool:
    """Whether the key's numbers are in range. OpenSSL would test a huge prime factor for minutes."""
    key = load_pem_private_key(pem, None, unsafe_skip_rsa_key_validation=True)
    if not isinstance(key, RSAPrivateKey):
        return False
    numbers = key.private_numbers()
    public = numbers.public_numbers
    return (
        max(numbers.p, numbers.q).bit_length() <= MAX_FACTOR_BITS
        and max(public.e, numbers.d) < public.n == numbers.p * numbers.q
    )


def _serve() -> None:
    for line in sys.stdin:
        faulthandler.dump_traceback_later(CHECK_TIMEOUT, exit=True)
        pem, valid = bytes.fromhex(line), False
        with suppress(Exception):
            valid = _is_quick_to_check(pem) and bool(load_pem_private_key(pem, None))
        faulthandler.cancel_dump_traceback_later()
        print(int(valid), end="", flush=True)


if __name__ == "__main__":
    _serve()
