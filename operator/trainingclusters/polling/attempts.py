"""Calls to a provider: how long one may take, and what its failure is reported as."""

import asyncio
import logging
from collections.abc import Awaitable
from typing import TypeVar

from trainingclusters.api.meta import Key
from trainingclusters.fairness import current_flow
from trainingclusters.logs import report_bug
from trainingclusters.model.faults import Fault, Reason
from trainingclusters.polling.state import OVERDUE
from trainingclusters.providers.errors import ProviderError

logger = logging.getLogger(__name__)

T = TypeVar("T")

# For a whole read with all its pages. Whatever takes longer than this is stuck, and fails liveness.
READ_SECONDS = 600.0
STUCK_SECONDS = READ_SECONDS + 60

_BUG = Fault(Reason.INVALID_RESPONSE, "The operator could not make sense of a reply. Its log says where.")


async def attempt(source: Key, call: Awaitable[T]) -> T | Fault:
    """What the call uses counts against the shares of the source and its namespace."""
    current_flow.set(source)
    try:
        async with asyncio.timeout(READ_SECONDS):
            return await call
    except ProviderError as error:
        return error.fault
    except TimeoutError:
        return OVERDUE
    except Exception as error:
        report_bug(logger, error)
        return _BUG
