"""Finds, reads and merges kubeconfig files by kubectl's rules.

The `kubernetes` library's loader is not used, because it can reach another cluster or act as another user
than kubectl would. It takes the current context from the last file, ignores impersonation, and goes on
without credentials when a credential plugin fails. tests/kube/test_library_faults.py shows all three.
"""

import base64
import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    ValidationError,
    model_validator,
)
from pydantic.alias_generators import to_camel

from trainingclusters.errors import Fatal
from trainingclusters.kube import yaml_values


def _decode_base64(value: object) -> object:
    if not isinstance(value, str):
        return value
    return base64.b64decode(value.replace("\r", "").replace("\n", ""), validate=True)


Base64Data = Annotated[bytes, BeforeValidator(_decode_base64)]


class _Section(BaseModel):
    """The base of every part of a kubeconfig."""

    model_config = ConfigDict(
        frozen=True,
        alias_generator=lambda name: name.replace("_", "-"),
        defer_build=True,
        hide_input_in_errors=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, data: object) -> object:
        """Drops the fields that are `null`, which is how kubectl writes those that are not set."""
        return (
            {key: each for key, each in data.items() if each is not None} if isinstance(data, dict) else data
        )

    def replace(self, **changes: object) -> Self:
        return self.model_copy(update=changes)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"  # The fields may hold credentials.


class Extension(_Section):
    name: str = ""
    extension: Any = None


class Cluster(_Section):
    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: StrictBool = False
    certificate_authority: str = ""
    certificate_authority_data: Base64Data = b""
    proxy_url: str = ""
    disable_compression: StrictBool = False
    extensions: tuple[Extension, ...] = ()


class EnvVar(_Section):
    name: str
    value: str = ""


class Exec(_Section):
    model_config = ConfigDict(alias_generator=to_camel)

    command: str = ""
    args: tuple[str, ...] = ()
    env: tuple[EnvVar, ...] = ()
    api_version: str = ""
    install_hint: str = ""
    provide_cluster_info: StrictBool = False
    interactive_mode: Literal["", "Never", "IfAvailable", "Always"] = ""


class AuthProvider(_Section):
    name: str = ""
    config: dict[str, str] = {}


class User(_Section):
    client_certificate: str = ""
    client_certificate_data: Base64Data = b""
    client_key: str = ""
    client_key_data: Base64Data = b""
    token: str = ""
    token_file: str = Field(default="", alias="tokenFile")
    username: str = ""
    password: str = ""
    as_user: str = Field(default="", alias="as")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, tuple[str, ...]] = {}
    auth_provider: AuthProvider | None = None
    exec: Exec | None = None


class Context(_Section):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class _Entry(_Section):
    name: str = ""
    cluster: Cluster = Field(default_factory=Cluster)
    user: User = Field(default_factory=User)
    context: Context = Field(default_factory=Context)


class _File(_Section):
    api_version: Literal["", "v1"] = Field(default="", alias="apiVersion")
    kind: Literal["", "Config"] = ""
    current_context: str = ""
    clusters: tuple[_Entry, ...] = ()
    users: tuple[_Entry, ...] = ()
    contexts: tuple[_Entry, ...] = ()


class Kubeconfig:
    """The merged files. Each named entry, and the current context, comes from the first file that has it."""

    def __init__(self, explicit: str | None = None) -> None:
        self.paths = _find_files(explicit)
        self.current_context = ""
        self.clusters: dict[str, Cluster] = {}
        self.users: dict[str, User] = {}
        self.contexts: dict[str, Context] = {}
        for path in self.paths:
            file, directory = _read(path), path.absolute().parent
            self.current_context = self.current_context or file.current_context
            for entry in file.clusters:
                self.clusters.setdefault(entry.name, _resolve_cluster_paths(entry.cluster, directory))
            for entry in file.users:
                self.users.setdefault(entry.name, _resolve_user_paths(entry.user, directory))
            for entry in file.contexts:
                self.contexts.setdefault(entry.name, entry.context)

    def __str__(self) -> str:
        return os.pathsep.join(map(str, self.paths)) or "no kubeconfig"


def _find_files(explicit: str | None) -> list[Path]:
    if explicit:
        return [Path(explicit)]
    if not (variable := os.environ.get("KUBECONFIG")):
        default = Path.home() / ".kube" / "config"
        # Unlike Path.exists, this is False for a home directory that the user may not enter.
        return [default] if os.path.exists(default) else []  # noqa: PTH110
    if found := [Path(each) for each in variable.split(os.pathsep) if each and not _is_absent(each)]:
        return found
    # In a pod, kubectl would fall back to the pod's own cluster, which is not the one that the user named.
    raise Fatal(f"Kubeconfig not found: {variable}. Correct KUBECONFIG, or unset it.")


def _is_absent(path: str) -> bool:
    """Whether a file does not exist. An unreadable one does: skipping it could select another cluster."""
    try:
        Path(path).stat()
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return False


def _read(path: Path) -> _File:
    try:
        content = path.read_bytes()
        # Like kubectl, read only the first YAML document.
        file = _File.model_validate(next(yaml_values.load_all(content), None) or {})
    except FileNotFoundError:
        raise Fatal(f"Kubeconfig not found: {path}. Correct --kubeconfig.") from None
    except OSError as error:
        raise Fatal(f"Cannot read the kubeconfig {path}: {error.strerror}.") from None
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"])) or "top level"
        ours = {"value_error": "it must be base64", "model_type": "it must be a mapping"}
        why = ours.get(first["type"], first["msg"].lower())
        raise Fatal(f"The kubeconfig {path} has a bad {field}: {why}.") from None
    except yaml.YAMLError as error:
        raise Fatal(f"The kubeconfig {path}: {yaml_values.explain(error, content)}") from None
    for section in ("clusters", "users", "contexts"):
        names: set[str] = set()
        for entry in getattr(file, section):
            if entry.name in names:
                raise Fatal(f"The kubeconfig {path} has two {section} named {entry.name}. Remove one.")
            names.add(entry.name)
    return file


def _absolute(path: str, directory: Path) -> str:
    """Resolves a path in a kubeconfig against the directory of that file."""
    return os.path.normpath(directory / path) if path else ""


def _resolve_cluster_paths(cluster: Cluster, directory: Path) -> Cluster:
    return cluster.replace(certificate_authority=_absolute(cluster.certificate_authority, directory))


def _resolve_user_paths(user: User, directory: Path) -> User:
    paths = ("client_certificate", "client_key", "token_file")
    user = user.replace(**{name: _absolute(getattr(user, name), directory) for name in paths})
    if user.exec and os.sep in user.exec.command:  # A bare name is looked for on PATH.
        return user.replace(exec=user.exec.replace(command=_absolute(user.exec.command, directory)))
    return user
