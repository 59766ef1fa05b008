"""The one exception that means "the input is at fault"."""


class InputError(ValueError):
    """A fault in the user's files or settings.

    The message names the file or flag, the cause and the fix. The command line prints it with no traceback.
    """


def require(flag: str, value: float | None, low: float, high: float = float("inf")) -> None:
    """Refuse a setting that is given and out of range."""
    if value is not None and not low <= value <= high:
        allowed = f"{low:g} or more" if high == float("inf") else f"from {low:g} to {high:g}"
        raise InputError(f"--{flag} is {value}. It must be {allowed}.")
