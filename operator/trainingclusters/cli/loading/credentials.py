"""The credentials with which a command reads a provider from the caller's machine."""

from collections.abc import Callable, Sequence
from functools import partial

from trainingclusters.api.source import SourceSpec
from trainingclusters.cli.loading.sources import LocalSource
from trainingclusters.cli.options import DirectReadOptions
from trainingclusters.errors import Fatal
from trainingclusters.kube.flags import ConnectionFlags
from trainingclusters.model.faults import Fault
from trainingclusters.providers import protocol
from trainingclusters.providers.errors import ProviderError
from trainingclusters.providers.http import Http

ReaderFactory = Callable[..., protocol.Reader]
"""Returns a new reader for the keyword argument `location`."""


class LocalCredentials:
    """Chooses each source's credentials: its Secret in the files, or --key-file, or the caller's own."""

    def __init__(
        self,
        sources: Sequence[LocalSource],
        options: DirectReadOptions,
        connection: ConnectionFlags | None = None,
    ) -> None:
        """`connection` leads to the cluster that `endpoint: local` stands for."""
        self._specs = [each.spec for each in sources if each.secret is None and not each.reads_as_the_user]
        self._options, self._connection = options, connection or ConnectionFlags()

    def describe(self, source: LocalSource, http: Http) -> str:
        """Says where the source's credentials come from, as words for a message."""
        spec = source.spec
        if source.reads_as_the_user:
            return "your own command" if source.from_flag else "your kubeconfig"
        if spec.secret_ref and source.secret is not None:
            return f"Secret {spec.secret_ref.name}"
        if self._uses_key_file(spec, http):
            return f"the key file {self._options.key_file}"
        return f"your own {spec.info.vendor} credentials" if spec.info.sign_in else "no key file"

    def reader_factory(self, source: LocalSource, http: Http) -> ReaderFactory:
        """Returns a function that makes the source's readers, or raises `ProviderError`.

        The readers share one token for as long as any of them is referenced.
        """
        spec, secret = source.spec, source.secret
        if source.reads_as_the_user:
            new_reader = protocol.direct_reader if source.from_flag else protocol.local_reader
            return lambda location: new_reader(spec, http=http, connection=self._connection)
        provider = protocol.load(spec.provider, endpoints=self._options.endpoints, http=http)
        if secret is None:
            secret = provider.secret_from(self._options.key if self._uses_key_file(spec, http) else None)
        return partial(provider.reader, spec=spec, secret=secret)

    def _uses_key_file(self, spec: SourceSpec, http: Http) -> bool:
        """Whether the key file is meant for this source.

        Among several vendors, it is for those that accept its format. If none does it is for all, so that
        each reports what is wrong with it.
        """
        by_vendor = {each.info.vendor: each for each in self._specs}
        if self._options.key_file is None or len(by_vendor) == 1:
            return self._options.key_file is not None
        suited = [vendor for vendor, each in by_vendor.items() if self._accepts_key_file(each, http)]
        if len(suited) > 1:
            raise Fatal(
                f"The key file could be for {' or for '.join(suited)}, so it is sent to neither."
                " Put each source's Secret into the files, or read one provider at a time."
            )
        return not suited or spec.info.vendor in suited

    def _accepts_key_file(self, spec: SourceSpec, http: Http) -> bool:
        provider = protocol.load(spec.provider, endpoints=self._options.endpoints, http=http)
        try:
            provider.reader(
                spec=spec, location=spec.polled_locations[0], secret=provider.secret_from(self._options.key)
            )
        except ProviderError:
            return False
        return True


def explain_fault(fault: Fault, spec: SourceSpec) -> str:
    """Returns the message of a fault, with the fix for a person in place of that for the operator."""
    if fault.no_identity:
        fix = f"Pass --key-file, or run: {spec.info.sign_in}"
        return f"You have no {spec.info.vendor} credentials that work. {fix}"
    return fault.message
