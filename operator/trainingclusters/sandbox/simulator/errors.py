"""Error replies, in each service's own format."""

from http import HTTPStatus

from trainingclusters.sandbox.simulator.wire import Call, Json, Reply, encode, sparse

GRPC_NAMES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    409: "ABORTED",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
    501: "UNIMPLEMENTED",
    502: "UNAVAILABLE",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}
COMPUTE_REASONS = {400: "invalid", 401: "authError", 403: "forbidden", 404: "notFound"}


def error(call: Call, status: int, message: str, reason: str = "", **metadata: str) -> Reply:
    if call.service == "tir":
        phrase = HTTPStatus(status).phrase
        return Reply(encode({"code": status, "data": {}, "errors": message, "message": phrase}), status)
    if call.service == "oauth2":
        word = reason or ("internal_failure" if status >= 500 else "invalid_request")
        return Reply(encode({"error": word, "error_description": message}), status)
    if call.service == "compute" and not reason:
        return _legacy(status, message, COMPUTE_REASONS.get(status, "backendError"))
    details: list[Json] = []
    if reason:
        # ErrorInfo comes second, as it does in recordings.
        link = {"description": "Documentation", "url": "https://cloud.google.com/apis/design/errors"}
        info = sparse(reason=reason, domain="googleapis.com", metadata=metadata)
        details = [
            {"@type": "type.googleapis.com/google.rpc.Help", "links": [link]},
            {"@type": "type.googleapis.com/google.rpc.ErrorInfo", **info},
        ]
    body = sparse(code=status, message=message, status=GRPC_NAMES.get(status, "UNKNOWN"), details=details)
    return Reply(encode({"error": body}), status)


def html(status: int) -> Reply:
    page = f"<!DOCTYPE html>\n<html lang=en><title>{status} ({HTTPStatus(status).phrase})</title></html>"
    return Reply(page.encode(), status, "text/html")


def permission_denied(call: Call, permission: str) -> Reply:
    resource = f"projects/{call.project}"
    if call.service == "compute":
        return error(call, 403, f"Required '{permission}' permission for '{resource}'")
    message = f"Permission '{permission}' denied on resource '{resource}' (or it may not exist)."
    return error(call, 403, message, "IAM_PERMISSION_DENIED", permission=permission, resource=resource)


def throttled(call: Call, message: str) -> Reply:
    if call.service == "compute":
        return _legacy(403, message, "rateLimitExceeded")
    metric = f"{call.service}.googleapis.com/read_requests"
    return error(call, 429, message, "RATE_LIMIT_EXCEEDED", quota_metric=metric)


def _legacy(status: int, message: str, reason: str) -> Reply:
    errors = [{"domain": "global", "message": message, "reason": reason}]
    return Reply(encode({"error": {"code": status, "errors": errors, "message": message}}), status)
