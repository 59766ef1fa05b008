"""The one exception that means "the input is at fault"."""


class InputError(ValueError):
    """A fault in the user's files or settings.

    The message names the file or flag, the cause and the fix. The command line prints it with no traceback.
    """
