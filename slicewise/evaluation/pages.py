"""Self-contained HTML pages, in which every value is escaped."""

import re
from base64 import b64encode
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from slicewise.atomic import replacing
from slicewise.cohorts.names import abridged, counted
from slicewise.evaluation import wording


def write_page(template: str, path: Path, **values: Any) -> None:
    """Fill one of the templates and write it."""
    environment = Environment(
        loader=PackageLoader("slicewise.evaluation"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"counted": counted, "abridged": abridged, "inline": inline}
    environment.globals |= {"wording": wording, "version": version("slicewise")}
    with replacing(path) as scratch:
        scratch.write_text(environment.get_template(template).render(values), encoding="utf-8")


def read_sections(path: Path) -> dict[str, str]:
    """The HTML under each heading of a page that slicewise wrote, if there is one. A user's text has no `<` there."""
    page = path.read_text("utf-8", "replace") if path.is_file() else ""
    return dict(re.findall(r"<h2[^>]*>([^<]*)</h2>\s*(.*?)(?=<h2|<footer)", page, re.DOTALL))


def inline(content: bytes, kind: str) -> str:
    """An image of that kind, such as "png", as an address that holds it."""
    return f"data:image/{kind};base64,{b64encode(content).decode()}"
