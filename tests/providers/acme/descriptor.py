"""Acme exists only here, to prove that a provider takes one folder and one registration."""

from trainingclusters.model.base import Model
from trainingclusters.model.providers.info import Endpoint, Locations, OwnField, ProviderInfo


class AcmeOptions(Model):
    rack: str = "any"
    """The rack to look in."""


ACME = ProviderInfo(
    module="tests.providers.acme.client",
    vendor="Acme",
    locations=Locations("moon|mars", "moon or mars"),
    endpoint=Endpoint("acme", "https://acme.invalid", "Where Acme's API is."),
    own_field=OwnField("acme", AcmeOptions, "Options for the provider Acme."),
    needs_project=False,
    ssh=lambda node, project, zone: ("acmectl", "shell", node.name),
    secret_keys="token",
    key_file="a token",
)
