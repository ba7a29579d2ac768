"""The error that users see."""


class InputError(Exception):
    """A file, setting or message cannot be used. The text names the cause and needs no traceback."""
