"""What whoever runs the program decides. None of it can be set from a custom resource or a Secret."""

from dataclasses import dataclass

GOOGLE_ENDPOINT = "https://{service}.googleapis.com"
TIR_ENDPOINT = "https://api.e2enetworks.com/myaccount/api/v1/gpu"


@dataclass(frozen=True, kw_only=True)
class Settings:
    google_endpoint: str = GOOGLE_ENDPOINT
    tir_endpoint: str = TIR_ENDPOINT
    ambient_identities: tuple[tuple[str, str], ...] = ()
    """Pairs of namespace and project, either of which may be `*`."""

    def allows_ambient_identity(self, *, namespace: str, project: str) -> bool:
        return any(
            allowed_namespace in ("*", namespace) and allowed_project in ("*", project)
            for allowed_namespace, allowed_project in self.ambient_identities
        )
