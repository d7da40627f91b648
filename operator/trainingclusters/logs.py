"""Sets up logging as text or JSON, and keeps repeated warnings from flooding the log."""

import logging
import time
import traceback
from collections.abc import Hashable

from pythonjsonlogger.json import JsonFormatter

THROTTLE_SECONDS = 30

_last_warned: dict[Hashable, float] = {}


def configure(*, level: str, as_json: bool) -> None:
    handler = logging.StreamHandler()
    if as_json:
        renamed = {"levelname": "level", "name": "logger"}
        handler.setFormatter(
            JsonFormatter("%(levelname)s %(name)s %(message)s", rename_fields=renamed, timestamp="time")
        )
    else:
        formatter = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%SZ")
        formatter.converter = time.gmtime
        handler.setFormatter(formatter)
    # Libraries stay at WARNING whatever the level: their debug lines quote URLs, headers and bodies.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("trainingclusters").setLevel(level.upper())
    # kopf logs each retry of each watch as an error. The operator reports an outage once, in its own words.
    logging.getLogger("kopf").setLevel(logging.WARNING if level == "debug" else logging.CRITICAL)


def warn_throttled(logger: logging.Logger, message: str, topic: Hashable) -> None:
    """Logs at most one warning on a topic every THROTTLE_SECONDS, for failures that hit every object at once.

    Topics are remembered for good, so they must come from a small, fixed set.
    """
    key = (logger.name, topic)
    if time.monotonic() >= _last_warned.get(key, -THROTTLE_SECONDS) + THROTTLE_SECONDS:
        _last_warned[key] = time.monotonic()
        logger.warning("%s", message)


def report_bug(logger: logging.Logger, error: Exception) -> None:
    """Logs an unexpected error's type and traceback, without its text, which could quote a credential."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    warn_throttled(
        logger, f"Unexpected {type(error).__name__}. Please report this bug.\n{frames}", type(error).__name__
    )
