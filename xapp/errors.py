"""Exceptions for invalid input from a user and from a network peer."""


class InputError(ValueError):
    """An invalid option, file or setting. The message is one line that names the cause."""


class MalformedError(ValueError):
    """A frame, PDU or message from the network that must be counted and dropped."""


class NewerVersionError(MalformedError):
    """A stored value in a later release's format. It must not be overwritten or deleted."""
