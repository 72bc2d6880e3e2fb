"""The cases, a module for each subject. `all_fields` in send.py is `send.allFields`."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

from env import Env

Run = Callable[[Env], None]


@dataclass(frozen=True)
class Case:
    run: Run
    setup: str
    # How Apogee is meant to differ from RocketMQ here, if it is.
    apogee_only: str


_CASES: dict[str, Case] = {}


def case(setup: str = "grpc", apogee_only: str = "") -> Callable[[Run], None]:
    def register(run: Run) -> None:
        subject = run.__module__.rpartition(".")[2]
        first, *rest = run.__name__.split("_")
        _CASES[f"{subject}.{first}{''.join(map(str.title, rest))}"] = Case(run, setup, apogee_only)

    return register


def all_cases() -> dict[str, Case]:
    for module in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
    return _CASES
