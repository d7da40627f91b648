"""Maps Google's error replies to our errors. Google's text varies by request, so none of it is quoted."""

import re
from contextlib import suppress
from typing import NamedTuple

from trainingclusters.providers.errors import (
    ApiDisabled,
    InvalidCredentials,
    InvalidResponse,
    NotFound,
    PermissionDenied,
    ProviderError,
    ProviderUnavailable,
    RateLimited,
)
from trainingclusters.providers.google.calls import Call
from trainingclusters.providers.google.parse import fields
from trainingclusters.providers.google.parse.fields import Json
from trainingclusters.providers.http import json_object, throttled_message

_PERMISSION = r"[a-z]{1,40}(\.[A-Za-z]{1,60}){2}"
_SERVICE = r"[a-z][-a-z0-9]{0,62}\.googleapis\.com"
_CONSUMER = r"projects/([0-9]{1,20}|[a-z][-a-z0-9]{4,29})"
_GCLOUD_PROJECT = "764086051850"
_THROTTLED = {"RATE_LIMIT_EXCEEDED", "rateLimitExceeded", "userRateLimitExceeded", "quotaExceeded"}
_DENIALS = {
    "CONSUMER_INVALID": "Google does not know the project {project}. Check spec.project.",
    "BILLING_DISABLED": "Billing is off for the project {project}. Link a billing account to it.",
    "USER_PROJECT_DENIED": "The identity may not use its quota project."
    " Grant it roles/serviceusage.serviceUsageConsumer there.",
    "ACCESS_TOKEN_SCOPE_INSUFFICIENT": "The identity's token lacks the cloud-platform scope."
    " Use Workload Identity, or give the node that scope.",
    "SECURITY_POLICY_VIOLATED": "VPC Service Controls keep the operator out of the project {project}."
    " Add an ingress rule for its identity.",
    "LOCATION_POLICY_VIOLATED": "The project {project} may not use {location}, or there is no such region."
    " Check spec.locations.",
}
_ENROLMENT = " Vertex AI training clusters also need the project to be enrolled, through Google Cloud sales."


class NotServed(InvalidResponse):
    """There is no such host, path or method. Unlike `NotFound`, it says nothing about any cluster."""


class _ErrorInfo(NamedTuple):
    status: str | None = None
    reasons: frozenset[str | None] = frozenset()
    metadata: Json = {}

    def checked(self, key: str, pattern: str) -> str | None:
        """Returns a value of the metadata if it matches `pattern`, and so is safe to put in a message."""
        value = self.metadata.get(key)
        return value if isinstance(value, str) and re.fullmatch(pattern, value) else None


def _error_info(body: bytes) -> _ErrorInfo:
    with suppress(ValueError, RecursionError):
        error = fields.child(json_object(body) or {}, "error")
        details = fields.children(error, "details")
        found = [each for each in details if str(each.get("@type")).endswith("google.rpc.ErrorInfo")]
        # Compute Engine gives its reasons in the older `errors`.
        reasons = (fields.text(each, "reason") for each in found + fields.children(error, "errors"))
        metadata = fields.child(found[0], "metadata") if found else {}
        return _ErrorInfo(fields.text(error, "status"), frozenset(reasons), metadata)
    return _ErrorInfo()


def error_for(status: int, body: bytes, *, call: Call, project: str, location: str) -> ProviderError:
    info = _error_info(body)
    enrolment = _ENROLMENT if call.service == "aiplatform" else ""
    check = f"Check spec.project, and that {location} is a region with this service.{enrolment}"
    if status == 429 or (status == 403 and info.reasons & _THROTTLED):
        return RateLimited(throttled_message(call.service))
    if status == 401:
        return InvalidCredentials(
            f"{call.service} rejected a new access token. Check that the service account is still enabled."
        )
    if status == 403:
        return _denial(info, call=call, project=project, location=location, enrolment=enrolment)
    if status == 404 and info.status == "NOT_FOUND":
        return NotFound(f"{call.service} answered {call.operation} with not found. {check}")
    if status in (404, 501):
        return NotServed(f"{call.service} does not serve {call.operation} in {location}. {check}")
    # One message for all of these, so that an outage with alternating codes causes no status writes.
    if status >= 500 or status == 408:
        return ProviderUnavailable(f"{call.service} is failing with server errors. The read will be retried.")
    if status == 400:
        return InvalidResponse(f"{call.service} rejected {call.operation} as invalid. {check}")
    return InvalidResponse(
        f"{call.service} answered {call.operation} with HTTP {status}. Redirects are not followed:"
        " check --google-endpoint, and for a proxy between the operator and Google."
    )


def _denial(info: _ErrorInfo, *, call: Call, project: str, location: str, enrolment: str) -> ProviderError:
    if info.reasons & {"SERVICE_DISABLED", "accessNotConfigured"}:
        service = info.checked("service", _SERVICE) or f"{call.service}.googleapis.com"
        # The API may be off in the credential's own project rather than in the one being read.
        where = (info.checked("consumer", _CONSUMER) or project).removeprefix("projects/")
        if where == _GCLOUD_PROJECT:
            return ApiDisabled(
                f"The login has no quota project, so Google looked for {service} in gcloud's own. Run:"
                f" gcloud auth application-default set-quota-project {project}"
            )
        return ApiDisabled(
            f"The API {service} is not enabled. Run: gcloud services enable {service} --project {where}"
        )
    for reason, message in _DENIALS.items():
        if reason in info.reasons:
            return PermissionDenied(message.format(project=project, location=location))
    permission = info.checked("permission", _PERMISSION) or call.permission
    role = call.role if permission.startswith(f"{call.service}.") else "a role with it"
    return PermissionDenied(
        f"The permission {permission} is missing on the project {project}."
        f" Grant {role} to the source's identity.{enrolment}"
    )
