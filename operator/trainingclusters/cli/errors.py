"""How a command fails."""


class Failure(Exception):
    """Ends a command with one line on standard error. The message names the fix."""

    exit_code = 1


class Missing(Failure):
    """There is no such object, though there may be later."""


class Stalled(Failure):
    """The cluster will not become ready until a person acts, so a script need not try again."""

    exit_code = 3
