"""A group's rollout: what is stored about it, and what a pass sees."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from .names import Key, ledger_partition
from .reports import Notice, Report
from .soak import Noise
from .window import Window

ROLLOUT_PREFIX = "rollout#"


@dataclass(frozen=True)
class Pace:
    warmup_seconds: int
    surge_percent: int
    checkpoints: tuple[int, ...] = ()
    checkpoint_seconds: int = 0


@dataclass(frozen=True)
class RolloutSpec:
    channel: str
    group: str
    pace: Pace
    bake_seconds: int
    owned: bool = True
    """False for a self-managed channel, which has no state in the ledger."""
    notify_only: bool = False
    alarms: tuple[str, ...] = ()
    cluster: str | None = None
    join_seconds: int = 0
    window: Window | None = None
    after: tuple[str, ...] = ()


@dataclass(frozen=True)
class Target:
    image: str
    templates: tuple[str, ...]
    """Each as `<id>:<version number>`."""


@dataclass(frozen=True)
class Failure:
    cause: str
    blamed: tuple[str, ...] = ()


@dataclass(frozen=True)
class Run:
    target: Target
    started: datetime
    phase: Literal["waiting", "starting", "refreshing", "baking", "failing", "restored"] = "waiting"
    suspects: tuple[str, ...] = ()
    """Images that the channel brought since the group was last healthy."""
    urgent: bool = False
    """It replaces a bad image, so it waits for nothing and expects alarms to be firing."""
    refresh: str | None = None
    """Ours."""
    earlier_refresh: str | None = None
    """The group's latest when this run chose to start one. Any later one is taken for ours."""
    exposed: datetime | None = None
    """When the first host launched from the target image."""
    bake_until: datetime | None = None
    disconnected: Mapping[str, datetime] = field(default_factory=dict)
    failure: Failure | None = None
    failed_at: datetime | None = None


@dataclass(frozen=True)
class Halt:
    target: Target
    cause: str


@dataclass(frozen=True)
class RolloutState:
    spec: RolloutSpec
    owner: str
    revision: int = 0
    good: str | None = None
    """The last image on which the whole group was healthy."""
    run: Run | None = None
    halt: Halt | None = None
    report: Report | None = None
    notices: tuple[Notice, ...] = ()

    @property
    def key(self) -> Key:
        return rollout_key(self.spec.channel, self.spec.group)


def rollout_key(channel: str, group: str) -> Key:
    return ledger_partition("channel", channel), f"{ROLLOUT_PREFIX}{group}"


@dataclass(frozen=True)
class Refresh:
    id: str
    status: str
    detail: str
    percent: int
    ended: datetime | None

    @property
    def active(self) -> bool:
        return self.status in (
            "Pending",
            "InProgress",
            "Baking",
            "Cancelling",
            "RollbackInProgress",
        )


@dataclass(frozen=True)
class FleetHost:
    id: str
    image: str
    template: str
    launched: datetime
    registered: bool = True
    connected: bool = True
    healthy: bool = True

    def matches(self, target: Target) -> bool:
        return self.image == target.image and self.template in target.templates


@dataclass(frozen=True)
class Sight:
    now: datetime
    target: Target
    problem: str | None
    """Why no host should launch from the channel's image."""
    rolled_back: bool
    """The channel got its image through a rollback."""
    quarantine: frozenset[str]
    hosts: tuple[FleetHost, ...]
    refreshes: tuple[Refresh, ...]
    """Newest first."""
    noises: tuple[Noise, ...]
    ahead: tuple[str, ...]
    """The groups that go first and have not finished."""
    launch_errors: tuple[str, ...] = ()
    """Why launches of the channel's present image have failed during the run, newest first."""

    @property
    def stale(self) -> list[FleetHost]:
        return [host for host in self.hosts if not host.matches(self.target)]

    @property
    def firing(self) -> list[str]:
        return sorted({noise.alarm for noise in self.noises if noise.end is None})

    def refresh(self, id: str | None) -> Refresh | None:
        return next((refresh for refresh in self.refreshes if refresh.id == id), None)
