"""The public API as short facts, each of which a program may rely on.

After adding to the API, `python tests/released/api.py` pins the new facts. It removes none.
"""

import dataclasses
import importlib
import inspect
import json
import re
from pathlib import Path
from typing import Protocol

import typer

from icml25 import cli, papers

PINS = Path(__file__).with_name("api.json")
BUILT_BY_USERS = {"Answers", "Degradations", "Law", "Operator"}


def parameters(function):
    """Each parameter's place, name and default, and the list of those that are required."""
    listed = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    facts = [f"requires({', '.join(p.name for p in listed if p.default is p.empty)})"]
    for place, p in enumerate(listed):
        facts.append(p.name if p.default is p.empty else f"{p.name}={p.default!r}")
        if p.kind is p.POSITIONAL_OR_KEYWORD:
            facts.append(f"{place}:{p.name}")
    return facts


def members(name, cls):
    if issubclass(cls, BaseException):
        yield name, [f"is {base.__name__}" for base in cls.__mro__[1:]]
        return
    own = [base for base in cls.__mro__ if base.__module__.startswith("icml25")]
    names = {key for base in own for key in (*vars(base), *inspect.get_annotations(base))}
    public = sorted(key for key in names if not re.match(r"_|set_\w+_request", key))
    # A result that the library builds may gain a field, so only its attributes are pinned.
    built = dataclasses.is_dataclass(cls) and cls.__name__ not in BUILT_BY_USERS
    called = not built and Protocol not in cls.__bases__
    yield name, [*(parameters(cls) if called else []), *(f".{key}" for key in public)]
    for key in public:
        if inspect.isroutine(method := getattr(cls, key, None)):
            yield f"{name}.{key}", parameters(method)


def facts():
    found = {}
    studies = [papers.load_study(slug) for slug in papers.slugs()]
    for package in map(importlib.import_module, ["icml25", *(s.package for s in studies)]):
        for key in package.__all__:
            name, item = f"{package.__name__}.{key}", getattr(package, key)
            found |= members(name, item) if inspect.isclass(item) else {name: parameters(item)}
    for name, command in typer.main.get_command(cli.app).commands.items():
        found[f"icml25 {name}"] = [flag for option in command.params for flag in option.opts]
    for study in studies:
        found[f"{study.slug} profiles"] = list(study.profiles)
        found[f"{study.slug} settings"] = list(study.defaults())
        found[f"{study.slug} claims"] = [claim.id for claim in study.claims]
    return found


def lacking(wanted, present):
    return [(name, f) for name in wanted for f in wanted[name] if f not in present.get(name, [])]


if __name__ == "__main__":
    pins = json.loads(PINS.read_bytes())
    for name, fact in lacking(facts(), pins):
        pins.setdefault(name, []).append(fact)
    lines = (f" {json.dumps(name)}: {json.dumps(pins[name])}" for name in sorted(pins))
    PINS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
