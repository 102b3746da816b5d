"""The `STOMPBROKER_` variables, as sections that override the files."""

import re
from collections.abc import Iterator, Mapping

from stompbroker.config import files, ini, values
from stompbroker.config.errors import ConfigError, nearest
from stompbroker.config.sections import SECTIONS, SINGLE_SECTIONS, declarations

_PREFIX = "STOMPBROKER_"
_KINDS = (*SINGLE_SECTIONS, "queue", "topic")
_VARIABLE = re.compile(rf"{_PREFIX}({'|'.join(_KINDS).upper()})_(\w+?)(_FILE)?")
# It is for setup.py, and is often still set when the broker starts, as under `make run`.
_BUILD = "STOMPBROKER_BUILD"
# Kubernetes sets these for a service with a name such as stompbroker or stompbroker-admin.
_SERVICE_LINK = re.compile(r"\w+_(PORT(_\d+_\w+)?|SERVICE_(HOST|PORT\w*))")


def overrides(environ: Mapping[str, str]) -> Iterator[ini.Section]:
    for variable, text in sorted(environ.items()):
        found = _VARIABLE.fullmatch(variable)
        if not found or _SERVICE_LINK.fullmatch(variable):
            continue
        kind, key, text = found[1].lower(), found[2].lower(), ini.unquote(text.strip())
        if not found[3]:
            entry = ini.Entry(key, text, variable)
        elif not text:
            continue  # Templates leave a variable empty where they cannot leave it out.
        elif (plain := variable.removesuffix("_FILE")) in environ:
            raise ConfigError(f"{variable}: {plain} is set too; keep one of them")
        else:
            entry = ini.Entry(key, _value_in(text, variable), f"{variable} ({text})", secret=True)
        yield ini.Section(kind, None, variable, [entry])


def _value_in(name: str, variable: str) -> str:
    try:
        text = files.read_text(values.path(name))
    except ValueError as error:
        # The value itself is easily put where its file's name belongs.
        shown = "the file that it names" if "://" in name or "@" in name else name
        raise ConfigError(f"{variable}: cannot read {shown}: {error}") from None
    try:
        return ini.lone_value(text)
    except ValueError as error:
        raise ConfigError(f"{variable} ({name}): {error}") from None


def unknown_variables(environ: Mapping[str, str]) -> Iterator[str]:
    """A warning for each one that looks like a setting and is none. It never shows the value."""
    for variable in sorted(environ):
        if variable.upper().startswith(_PREFIX) and not (
            _VARIABLE.fullmatch(variable)
            or _SERVICE_LINK.fullmatch(variable.upper())
            or variable == _BUILD
        ):
            yield f"{variable}: no setting has this name; {_advice(variable)}"


def _advice(variable: str) -> str:
    rest = variable.lower().removeprefix(_PREFIX.lower())
    if rest.startswith(("user_", "host_")):
        return "users and hosts are declared in a file, which may be an included one"
    names = {f"{kind}_{key}": key for kind in _KINDS for key in declarations(SECTIONS[kind])}
    stem = rest.removesuffix("_file")
    meant = next((name for name, key in names.items() if key == stem), None) or nearest(stem, names)
    if meant is None:
        return f"the form is {_PREFIX}SECTION_KEY"
    return f"did you mean {_PREFIX}{(meant + rest[len(stem) :]).upper()}?"
