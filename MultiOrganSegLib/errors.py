"""The exceptions that callers are expected to handle."""


class InputError(ValueError):
    """Something that the user supplied cannot be used. The message names it and the cause."""


class WrongScanError(InputError):
    """The scan is readable, but is not the kind that the model was trained on."""


class Cancelled(Exception):
    """Raise this from a progress callback to stop the work."""


def require(condition: object, message: str) -> None:
    """Raise InputError with the message unless the condition holds."""
    if not condition:
        raise InputError(message)
