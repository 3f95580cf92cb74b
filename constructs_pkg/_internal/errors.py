"""Mistakes that are caught at synthesis."""

from collections.abc import Callable, Iterable, Sequence

import jsii
from aws_cdk import Duration, Stack
from constructs import Construct, IConstruct, IValidation


class ConfigError(ValueError):
    """A construct was given something that cannot work. The message has the cause and the fix."""

    def __init__(self, where: IConstruct | str, problem: str) -> None:
        super().__init__(f"{where if isinstance(where, str) else where.node.path}: {problem}")


def path_of(scope: Construct, id: str) -> str:
    """For errors raised before the construct itself exists."""
    return f"{scope.node.path}/{id}"


def strings(where: IConstruct | str, argument: str, value: str | Sequence[str]) -> tuple[str, ...]:
    """One string or several, none of them empty."""
    items = (value,) if isinstance(value, str | int) else tuple(value or ())
    if not all(isinstance(item, str) and item.strip() for item in items):
        raise ConfigError(where, f"{argument} takes non-empty strings, got {value!r}")
    return items


def numbers(where: IConstruct | str, **arguments: object) -> None:
    """A float passes, since that is what a number's token is."""
    for argument, value in arguments.items():
        if value is not None and type(value) not in (int, float):
            raise ConfigError(where, f"{argument} takes an int, got {value!r}")


def flags(where: IConstruct | str, **arguments: object) -> None:
    """Context values are text, and "false" is true."""
    for argument, value in arguments.items():
        if not isinstance(value, int):
            raise ConfigError(where, f"{argument} takes True or False, got {value!r}")


def check_schedule(where: IConstruct | str, schedule: object) -> None:
    if schedule and not hasattr(schedule, "expression_string"):
        raise ConfigError(where, "schedule takes events.Schedule.rate(...) or .cron(...)")


def check_cluster(where: IConstruct | str, cluster: object) -> None:
    if not hasattr(cluster, "cluster_name"):
        raise ConfigError(where, f"cluster takes an ecs.Cluster, not {type(cluster).__name__}")


def seconds(where: IConstruct | str, argument: str, duration: Duration) -> int:
    if not isinstance(duration, Duration) or duration.is_unresolved():
        raise ConfigError(where, f"{argument} takes a literal Duration, such as Duration.hours(1)")
    return int(duration.to_seconds(integral=False))


def same_environment(construct: Construct, channel: Construct) -> None:
    if Stack.of(construct).environment != Stack.of(channel).environment:
        raise ConfigError(construct, "put it in its channel's account and Region")


@jsii.implements(IValidation)
class _Validation:
    def __init__(self, check: Callable[[], Iterable[str]]) -> None:
        self._check = check

    def validate(self) -> list[str]:
        return list(self._check())


def check_at_synthesis(construct: IConstruct, check: Callable[[], Iterable[str]]) -> None:
    """For mistakes that show only once the app is complete. `check` yields the messages."""
    construct.node.add_validation(_Validation(check))
