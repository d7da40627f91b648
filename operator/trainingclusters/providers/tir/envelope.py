"""Checks the envelope that TIR wraps around the data of each reply, and maps its errors to ours.

TIR can report an error in the HTTP status, or in the body under a 200. Its error text is never quoted,
because that can hold the URL, and so the API key.
"""

from dataclasses import dataclass, field

from trainingclusters.providers.errors import (
    InvalidCredentials,
    InvalidResponse,
    NotFound,
    PermissionDenied,
    ProviderUnavailable,
    RateLimited,
)
from trainingclusters.providers.http import Reply, json_object, throttled_message
from trainingclusters.providers.limits import check_length
from trainingclusters.providers.tir import values
from trainingclusters.providers.tir.credentials import Credentials

# A reply with any of these keys is TIR's own. `message` is left out, because gateways send JSON with only
# that key.
_VENDOR_KEYS = {"code", "status_code", "data", "detail", "errors"}
_NOT_FOUND_CODES = {400, 404}
HOW_TO_REPORT = (
    "If this lasts, report it with the output of `trainingclusters check --shapes -f SOURCE.yaml`."
)


@dataclass(frozen=True, kw_only=True)
class Envelope:
    operation: str
    data: object = field(repr=False)
    total_count: int | None = None
    total_pages: int | None = None

    def items(self) -> list[object]:
        if self.total_count == 0 and self.data in (None, {}):
            return []
        if not isinstance(self.data, list):
            raise InvalidResponse(f"TIR answered {self.operation} without a list. {HOW_TO_REPORT}")
        check_length(self.data, f"answer to {self.operation}")
        return self.data

    def all_items(self) -> list[object]:
        """Returns the items of a list that has no documented paging, and raises if it is paged after all."""
        items = self.items()
        if self.total_count not in (None, len(items)) or (self.total_pages or 1) > 1:
            raise InvalidResponse(
                f"TIR answered {self.operation} with only part of the list. {HOW_TO_REPORT}"
            )
        return items


def unwrap(reply: Reply, credentials: Credentials, *, fields_to_check: str) -> Envelope:
    """Returns a successful reply's redacted data, or raises the error that the reply reports.

    `fields_to_check` names the fields of the spec that could make TIR reject this request.
    """
    operation = reply.request.operation
    body = json_object(reply.body) or {}
    inner = (values.size(body.get(key)) or 0 for key in ("code", "status_code"))
    error_codes = {code for code in (reply.status, *inner) if code >= 300}
    _raise_for_status(error_codes, operation)

    if not _VENDOR_KEYS & body.keys():
        raise InvalidResponse(
            f"The answer to {operation} is not in TIR's format."
            " Check --tir-endpoint, and for a proxy between the operator and TIR."
        )
    if error_codes and error_codes <= _NOT_FOUND_CODES and "id" not in values.fields(body.get("data")):
        raise NotFound(f"TIR rejected {operation} as invalid or not found. Check {fields_to_check}.")
    if error_codes or body.get("errors") or body.get("detail"):
        raise InvalidResponse(
            f"TIR answered {operation} with an error. Check {fields_to_check}. {HOW_TO_REPORT}"
        )
    if "data" not in body:
        raise InvalidResponse(f"TIR answered {operation} without data. {HOW_TO_REPORT}")
    return Envelope(
        operation=operation,
        data=credentials.redact(body["data"]),
        total_count=values.size(body.get("total_count")),
        total_pages=values.size(body.get("total_page_number")),
    )


def _raise_for_status(error_codes: set[int], operation: str) -> None:
    if 401 in error_codes:
        raise InvalidCredentials(
            "TIR does not accept the credentials, which expire 365 days after they are created."
            " Create a new token in the TIR console and update api_key and auth_token in the Secret."
        )
    if 403 in error_codes:
        raise PermissionDenied(
            f"TIR refused {operation}. Check spec.tir.activeIam, and that the token's owner may view"
            " private clusters and projects. If the token has expired, create a new token and update"
            " the Secret."
        )
    if 429 in error_codes:
        raise RateLimited(throttled_message("TIR"))
    if 408 in error_codes or any(500 <= code < 600 for code in error_codes):
        raise ProviderUnavailable("TIR is failing to answer requests. They are retried.")
