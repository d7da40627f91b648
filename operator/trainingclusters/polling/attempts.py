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

# The limit for a whole read, with all its pages.
READ_SECONDS = 600.0
# Work that takes longer than this has escaped that limit, and fails the liveness probe.
STUCK_SECONDS = READ_SECONDS + 60

_BUG = Fault(Reason.INVALID_RESPONSE, "The operator could not make sense of a reply. Its log says where.")


async def attempt(source: Key, call: Awaitable[T]) -> T | Fault:
    """Runs a call to a provider, and turns any failure into a fault.

    The connections and the memory that it uses count against the fair share of `source`.
    """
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
