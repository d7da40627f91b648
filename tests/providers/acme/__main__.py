"""`python -m tests.providers.acme ARGS...`: the program, with Acme registered."""

from tests.providers.acme.descriptor import ACME
from trainingclusters.model.providers import PROVIDERS

PROVIDERS["Acme"] = ACME

from trainingclusters.cli.main import main  # noqa: E402

main()
