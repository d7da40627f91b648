"""The credentials with which a command reads a provider from the caller's machine."""

from collections.abc import Callable, Sequence
from functools import partial

from trainingclusters.api.source import SourceSpec
from trainingclusters.cli.manifests.declared import Declared
from trainingclusters.cli.options import Files
from trainingclusters.model.faults import Fault
from trainingclusters.providers import protocol
from trainingclusters.providers.errors import ProviderError
from trainingclusters.providers.http import Http

Readers = Callable[..., protocol.Reader]
"""Gives a new reader for a `location`."""


class Keys:
    """A source uses its Secret if that is in the files, or else the key file, or else the caller's own."""

    def __init__(self, sources: Sequence[Declared], files: Files) -> None:
        self._specs = [each.spec for each in sources if each.secret is None and not each.direct]
        self._files = files

    def origin(self, source: Declared, http: Http) -> str:
        spec = source.spec
        if source.direct:
            return "your own command"
        if spec.secret_ref and source.secret is not None:
            return f"Secret {spec.secret_ref.name}"
        if self._takes_file(spec, http):
            return f"the key file {self._files.key_file}"
        return f"your own {spec.info.vendor} credentials" if spec.info.sign_in else "no key file"

    def readers(self, source: Declared, http: Http) -> Readers:
        """Raises `ProviderError`. Readers share a token for as long as one of them is held."""
        spec, secret = source.spec, source.secret
        if source.direct:
            return lambda location: protocol.direct_reader(spec.provider, spec.endpoint or "")
        provider = protocol.load(spec.provider, endpoints=self._files.endpoints, http=http)
        if secret is None:
            secret = provider.secret_from(self._files.key if self._takes_file(spec, http) else None)
        return partial(provider.reader, spec=spec, secret=secret)

    def _takes_file(self, spec: SourceSpec, http: Http) -> bool:
        """Among several vendors, the file is for the one whose form it has. If for none, all say so."""
        by_vendor = {each.info.vendor: each for each in self._specs}
        if self._files.key_file is None or len(by_vendor) == 1:
            return self._files.key_file is not None
        suited = [vendor for vendor, each in by_vendor.items() if self._suits(each, http)]
        return not suited or spec.info.vendor in suited

    def _suits(self, spec: SourceSpec, http: Http) -> bool:
        provider = protocol.load(spec.provider, endpoints=self._files.endpoints, http=http)
        try:
            provider.reader(
                spec=spec, location=spec.polled_locations[0], secret=provider.secret_from(self._files.key)
            )
        except ProviderError:
            return False
        return True


def advice(fault: Fault, spec: SourceSpec) -> str:
    """A provider's messages are written for the operator, which has other ways to get an identity."""
    if fault.no_identity:
        fix = f"Pass --key-file, or run: {spec.info.sign_in}"
        return f"You have no {spec.info.vendor} credentials that work. {fix}"
    return fault.message
