"""One module for each command.

A module holds a plain typed function of the command's name, whose signature and docstring are its flags and help.
A command that takes LightningCLI's flags holds `main(arguments)` instead.
"""

import inspect
from types import ModuleType
from typing import NoReturn

from jsonargparse import ArgumentParser

from slicewise.errors import InputError


class BriefErrors:
    """Makes a parser report a bad flag as an `InputError`, without pages of usage."""

    prog: str

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        raise InputError(f"{message}\nSee `{self.prog} --help`.") from ex


class CommandParser(BriefErrors, ArgumentParser):
    """The parser of a plain command."""


def run(module: ModuleType, name: str, arguments: list[str]) -> None:
    """Parse a command's arguments and run it.

    Parameters before the `*` are positional, and a `list` among them takes one or more values. The rest are flags,
    and a `bool` among them needs no value.
    """
    if hasattr(module, "main"):
        module.main(arguments)
        return
    from docstring_parser import parse

    command = getattr(module, name)
    docstring = parse(command.__doc__)
    helps = {parameter.arg_name: (parameter.description or "").replace("%", "%%") for parameter in docstring.params}
    parser = CommandParser(prog=f"slicewise {name}", description=docstring.description)
    for key, parameter in inspect.signature(command).parameters.items():
        kind, default = parameter.annotation, parameter.default
        if parameter.kind is not parameter.KEYWORD_ONLY:
            many = getattr(kind, "__origin__", None) is list
            parser.add_argument(
                key, type=kind.__args__[0] if many else kind, nargs="+" if many else None, help=helps[key]
            )
        elif kind is bool:
            parser.add_argument(f"--{key}", type=bool, nargs="?", const=True, default=default, help=helps[key])
        elif default is parameter.empty:
            parser.add_argument(f"--{key}", type=kind, required=True, help=helps[key])
        else:
            parser.add_argument(f"--{key}", type=kind, default=default, help=helps[key])
    command(**parser.parse_args(arguments).as_dict())
