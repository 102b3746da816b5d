"""From a file and the environment to checked `Settings`."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import MappingProxyType
from typing import Any, cast

from stompbroker.config import environment, exchanges, files, ini, values
from stompbroker.config.conflicts import conflicts
from stompbroker.config.errors import ConfigError, nearest, quote, suggest
from stompbroker.config.ineffective import why_ineffective
from stompbroker.config.sections import SECTIONS, SINGLE_SECTIONS, HostSettings, User, declarations
from stompbroker.config.settings import ExchangeRule, PolicyRule, Settings
from stompbroker.logs import printable
from stompbroker.patterns import Pattern


def load(path: Path | None = None, environ: Mapping[str, str] | None = None) -> Settings:
    """The defaults, overridden by the files if there are any, and then by the environment."""
    environ = os.environ if environ is None else environ
    if path is None:
        return loads("", folder=Path.cwd(), environ=environ)
    try:
        text = files.read_text(path)
    except ValueError as error:
        raise ConfigError(f"{path}: cannot read the settings: {error}") from None
    return _load(text, path, path.parent, environ)


def loads(
    text: str, *, folder: Path, environ: Mapping[str, str] = MappingProxyType({})
) -> Settings:
    """Like `load`, for the text of a file that would be in `folder`."""
    return _load(text, None, folder, environ)


@dataclass
class _Draft:
    """The values of one section so far, and where each was set. A section may be repeated."""

    place: str
    values: dict[str, Any] = field(default_factory=dict)
    places: dict[str, str] = field(default_factory=dict)


# By kind and name. A policy for one host has a kind such as `shop/queue`.
_Drafts = dict[tuple[str, str], _Draft]
_PER_HOST = ("queue", "topic", "exchange")


def _load(text: str, path: Path | None, folder: Path, environ: Mapping[str, str]) -> Settings:
    source = str(path or "settings")
    drafts: _Drafts = {(kind, ""): _Draft(source) for kind in SINGLE_SECTIONS}
    for section in ini.parse(text, source):
        _apply(section, drafts, folder, override=False)
    overrides = list(environment.overrides(environ))
    for section in overrides:
        if section.entries[0].key == "include":
            _apply(section, drafts, folder, override=True)
    _include(drafts, folder, path)
    for section in overrides:
        _apply(section, drafts, folder, override=True)
    settings = _assemble(drafts, folder)
    for conflict in conflicts(settings):
        draft = drafts[conflict.section, conflict.name]
        place = draft.places.get(conflict.key, draft.place)
        raise ConfigError(f"{place}: {conflict.cause}")
    warnings = [*_ineffective(drafts, settings), *environment.unknown_variables(environ)]
    return replace(settings, warnings=tuple(map(printable, warnings)))


def _include(drafts: _Drafts, folder: Path, main: Path | None) -> None:
    broker = drafts["broker", ""]
    place = broker.places.get("include")
    try:
        paths = list(files.included(broker.values.get("include", ()), folder, main))
    except ValueError as error:
        raise ConfigError(f"{place}: {error}") from None
    for path in paths:
        try:
            text = files.read_text(path)
        except ValueError as error:
            raise ConfigError(f"{place}: cannot read {path}: {error}") from None
        for section in ini.parse(text, str(path)):
            for entry in section.entries:
                if entry.key == "include":
                    raise ConfigError(f"{entry.place}: only the main file may include others")
            _apply(section, drafts, path.parent, override=False)


def _ineffective(drafts: _Drafts, settings: Settings) -> Iterator[str]:
    rules = {(rule.host, rule.kind, rule.pattern.text): rule for rule in settings.rules}
    for (scoped_kind, name), draft in drafts.items():
        host, kind = _split_kind(scoped_kind)
        rule = rules[host, cast(values.Kind, kind), name] if kind in ("queue", "topic") else None
        for key, value in draft.values.items():
            if cause := why_ineffective(settings, kind, key, value, rule):
                yield f"{draft.places[key]}: {cause}"


def _apply(section: ini.Section, drafts: _Drafts, folder: Path, *, override: bool) -> None:
    host, kind = _split_kind(section.kind)
    try:
        name = _name(kind, section.name)
        if host is not None and kind not in _PER_HOST:
            raise ValueError(f"[{kind}] cannot be for one host; see what [host:NAME] takes")
    except ValueError as error:
        raise ConfigError(f"{section.place}: {error}") from None
    draft = drafts.setdefault((section.kind, name), _Draft(section.place))
    for entry in section.entries:
        value = _value(kind, entry)
        if isinstance(value, Path):
            value = folder.absolute() / value
        elif entry.key == "url" and value:
            value = _in_folder(value, folder)
        if entry.key == "bindings":
            value = draft.values.get(entry.key, ()) + value
        elif not override and draft.values.get(entry.key, value) != value:
            file = entry.place.rpartition(", ")[0]
            first = draft.places[entry.key].removeprefix(f"{file}, ")
            raise ConfigError(f"{entry.place}: {entry.key} already has another value, on {first}")
        draft.values[entry.key] = value
        draft.places[entry.key] = entry.place


def _split_kind(text: str) -> tuple[str | None, str]:
    found = re.fullmatch(rf"([^/]+?) */ *({'|'.join(SECTIONS)})", text)
    return (found[1], found[2]) if found and found[1] not in _PER_HOST else (None, text)


def _name(kind: str, name: str | None) -> str:
    if kind not in SECTIONS:
        word, *rest = re.split(r"[\s./]+", kind.lstrip("/"), maxsplit=1)
        if rest and word in ("queue", "topic", "user", "host", "exchange"):
            raise ValueError(f"a colon comes before the name, as in [{word}:NAME]")
        raise ValueError(f"unknown section {quote(kind)}; {suggest(kind, SECTIONS)}")
    if kind in SINGLE_SECTIONS:
        if name is not None:
            raise ValueError(f"[{kind}] takes no name")
        return ""
    if kind == "user":
        if not name or ":" in name:  # HTTP Basic ends the name at the first colon.
            raise ValueError("a user needs a name with no colon in it, as in [user:alice]")
        return name
    if kind == "host":
        return values.host_name(name or "")
    if kind == "exchange":
        return exchanges.exchange_name((name or "").removeprefix("/exchange/"))
    if name is None:
        return ">"
    name = name.removeprefix(f"/{kind}/")
    if name.startswith(("/queue/", "/topic/")):
        raise ValueError(f"a [{kind}:...] section cannot name a {name[1:6]}")
    return values.pattern(name).text


def _value(kind: str, entry: ini.Entry) -> Any:
    declaration = declarations(SECTIONS[kind]).get(entry.key)
    if declaration is None:
        advice = _advise(kind, entry.key)
        raise ConfigError(f"{entry.place}: unknown key {quote(entry.key)} in [{kind}]; {advice}")
    try:
        return declaration.parse(entry.value)
    except ValueError as error:
        shown = "" if declaration.secret or entry.secret else f" {quote(entry.value)}"
        raise ConfigError(f"{entry.place}: bad value{shown} for {entry.key}: {error}") from None


def _advise(kind: str, key: str) -> str:
    keys = {name: declarations(section) for name, section in SECTIONS.items()}
    meant = key if nearest(key, keys[kind]) else nearest(key, set().union(*keys.values()))
    sections = " or ".join(f"[{name}]" for name in keys if meant in keys[name])
    return f"{meant} belongs in {sections}" if sections else suggest(key, keys[kind])


def _assemble(drafts: _Drafts, folder: Path) -> Settings:
    parts = {kind: make(**drafts[kind, ""].values) for kind, make in SINGLE_SECTIONS.items()}
    parts["store"] = replace(parts["store"], url=_in_folder(parts["store"].url, folder))
    rules, users, hosts = [], {}, {values.DEFAULT_HOST: HostSettings()}
    declared: list[tuple[ExchangeRule, str]] = []
    for (scoped_kind, name), draft in drafts.items():
        host, kind = _split_kind(scoped_kind)
        if host not in (None, values.DEFAULT_HOST) and ("host", host) not in drafts:
            raise ConfigError(f"{draft.place}: there is no [host:{host}] section")
        if kind == "host":
            hosts[name] = HostSettings(**draft.values)
        elif kind == "user":
            users[name] = User(name, **draft.values)
            if not (users[name].password_hash or users[name].certificate):
                raise ConfigError(
                    f"{draft.places.get('password_hash', draft.place)}: [user:{name}] needs a "
                    "password_hash or a certificate; make a hash with `stompbroker hash-password`"
                )
        elif kind in ("queue", "topic"):
            rule_kind: values.Kind = "queue" if kind == "queue" else "topic"
            rules.append(PolicyRule(rule_kind, Pattern(name), draft.values, host))
        elif kind == "exchange":
            declared.append((ExchangeRule(name, draft.values, host), draft.place))
    settings = Settings(**parts, rules=tuple(rules), users=users, hosts=hosts)
    return _with_exchanges(settings, declared)


def _with_exchanges(settings: Settings, declared: list[tuple[ExchangeRule, str]]) -> Settings:
    """Each rule comes with its place in the file."""
    settings = replace(settings, exchange_rules=tuple(rule for rule, _ in declared))
    for host in settings.hosts:
        found = replace(settings, host=host).exchanges
        for rule, place in declared:
            try:
                if rule.host in (None, host):
                    exchanges.check(rule.name, found[rule.name].type, found[rule.name].bindings)
            except ValueError as error:
                raise ConfigError(f"{place}: {error}") from None
    return settings


def _in_folder(url: str, folder: Path) -> str:
    if not url.startswith(values.SQLITE):
        return url
    return f"{values.SQLITE}{folder.absolute() / url.removeprefix(values.SQLITE)}"
