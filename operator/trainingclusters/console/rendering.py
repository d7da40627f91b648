"""Renders the templates. Every value is escaped, and no template marks one as safe."""

import shlex
from datetime import datetime
from importlib.resources import files
from urllib.parse import quote_plus

import jinja2

from trainingclusters.cli.commands.nodes import format_reason
from trainingclusters.cli.commands.report.view import format_hours
from trainingclusters.cli.output import text
from trainingclusters.model.base import stamp
from trainingclusters.wording import count


def render(template: str, /, **values: object) -> str:
    return _ENVIRONMENT.get_template(template).render(values)


def static_file(name: str) -> str:
    return (files(__package__) / "static" / name).read_text("utf-8")


def _number(value: int | None) -> str:
    return "?" if value is None else f"{value:,}"


def _utc(time: datetime) -> str:
    return stamp(time).replace("T", " ").removesuffix("Z")


_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=lambda value: "" if value is None else value,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_ENVIRONMENT.filters |= {
    "number": _number,
    "utc": _utc,
    "stamp": stamp,
    "counted": count,
    "relative": text.format_relative,
    "duration": text.format_duration,
    "amount": text.format_amount,
    "state": text.styled_state,
    "reason": format_reason,
    "shell": shlex.join,
    "parameter": quote_plus,
    "hours": format_hours,
}
_ENVIRONMENT.globals |= {"join_present": text.join_present}
