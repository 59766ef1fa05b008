"""Flags: those of a plain command come from its function's signature and docstring."""

import inspect
import re
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import NoReturn

from jsonargparse import ArgumentParser

from slicewise.errors import InputError

PLUGIN = "The module that defines the model's own head or encoder, if it has one."


class BriefErrors:
    """Makes a parser report a bad flag as an `InputError`, without pages of usage."""

    prog: str

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        # Of a setting with several possible types, keep what each expected.
        message = re.sub(r"\n *(Does not validate|Subtypes:|Errors:|Given value type|.*'NoneType').*", "", message)
        message = re.sub(r"<class '(\w+)'>|typing\.Literal", lambda kind: kind[1] or "name from ", message)
        raise InputError(f"{message}\nSee `{self.prog} --help`.") from ex


class CommandParser(BriefErrors, ArgumentParser):
    """The parser of a plain command."""


def call(command: Callable[..., object], arguments: list[str]) -> None:
    """Parse a command's arguments and run it.

    Parameters before the `*` are positional, and a `list` among them takes one or more values. The rest are flags,
    among which a `bool` needs no value and a `Sequence[str]` takes one or more.
    """
    from docstring_parser import parse

    docstring = parse(command.__doc__ or "")
    helps = {parameter.arg_name: (parameter.description or "").replace("%", "%%") for parameter in docstring.params}
    parser = CommandParser(prog=f"slicewise {command.__name__}", description=docstring.description)
    for key, parameter in inspect.signature(command).parameters.items():
        kind, default = parameter.annotation, parameter.default
        if parameter.kind is not parameter.KEYWORD_ONLY:
            many = getattr(kind, "__origin__", None) is list
            parser.add_argument(
                key, type=kind.__args__[0] if many else kind, nargs="+" if many else None, help=helps[key]
            )
        elif kind is bool:
            parser.add_argument(f"--{key}", type=bool, nargs="?", const=True, default=default, help=helps[key])
        elif kind == Sequence[str]:
            parser.add_argument(f"--{key}", nargs="+", action="extend", default=[], help=helps[key])
        elif default is parameter.empty:
            parser.add_argument(f"--{key}", type=kind, required=True, help=helps[key])
        else:
            parser.add_argument(f"--{key}", type=kind, default=default, help=helps[key])
    command(**parser.parse_args(arguments).as_dict())


def take_flag(arguments: list[str], *names: str) -> tuple[list[str], list[str]]:
    """The values given to a flag, and the rest of the command line."""
    values, rest, remaining = [], [], iter(arguments)
    for argument in remaining:
        name, equals, value = argument.partition("=")
        if name in names:
            values.append(value if equals else next(remaining, ""))
        else:
            rest.append(argument)
    return values, rest


def import_plugin(name: str | None) -> None:
    """Import the user's module, so that a model which needs its classes finds them."""
    try:
        if name is not None:
            import_module(name.removesuffix(".py"))
    except (ImportError, TypeError, ValueError) as error:
        raise InputError(
            f"--plugin {name} cannot be imported: {error}. Name a module in the working folder."
        ) from error
