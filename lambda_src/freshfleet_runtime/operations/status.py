"""The condition of many channels at once, in a number of calls that batching keeps small."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial

from ..age.decisions import OldImage
from ..age.reading import read_ages
from ..age.records import AgeState, age_key
from ..channel.decisions import HOLD_REASONS, Candidate
from ..channel.known_bad import why_bad
from ..channel.records import Change, ChannelState, Heartbeat, Hold
from ..channel.spec import DeclaredFreeze, SourceKind
from ..packer.records import BuildResult
from ..promotion.records import PromotionState, promotion_key
from ..rollout.hook_records import HookRun
from ..rollout.listing import rollouts
from ..rollout.records import RolloutState, rollout_key, watch_key
from ..rollout.spec import HookName
from ..shared.errors import Unreadable
from ..shared.images import Image, why_unlaunchable
from ..shared.instances import Instance
from ..shared.names import Key, ledger_partition
from ..shared.reports import Report, some
from . import troubles
from .ports import OperatorPorts

_UNREADABLE = "its parameter is gone, or you may not read it"


@dataclass(frozen=True)
class ChannelStatus:
    channel: str
    image: str | None
    image_name: str | None = None
    image_created: datetime | None = None
    problem: str | None = None
    source: str | None = None
    pin: Hold | None = None
    freeze: Hold | None = None
    coming_freezes: tuple[DeclaredFreeze, ...] | None = None
    quarantine: Mapping[str, Hold] = field(default_factory=dict)
    hosts: Mapping[str, int] = field(default_factory=dict)
    """How many hosts run each image."""
    last_pass: Report | None = None
    last_pass_of: str | None = None
    """Whose pass that was: "updater" or "promotion"."""
    candidates: tuple[Candidate, ...] = ()
    rollouts: Mapping[str, Report] = field(default_factory=dict)
    hooks: Mapping[str, tuple[HookRun, ...]] | None = None
    """By group, the hooks that are under way, and the drains of hosts that still run."""
    host_watches: Mapping[str, Report] = field(default_factory=dict)
    """By group, the last pass of each watch whose group has no rollout."""
    stale_hosts: Mapping[str, str] = field(default_factory=dict)
    """By id, the image of each host that is not on the channel's."""
    max_image_age_seconds: int | None = None
    old_images: tuple[OldImage, ...] | None = None
    """Those in use that are older than `max_image_age`, or soon will be."""
    failed_build: BuildResult | None = None
    unhealthy_hosts: Mapping[str, str] | None = None
    unlisted_scopes: Mapping[str, str] | None = None
    not_read: tuple[str, ...] = ()


@dataclass
class _Judges:
    """The rollouts and host watches of one channel's groups."""

    records: list[RolloutState] = field(default_factory=list)
    broken: list[Unreadable] = field(default_factory=list)


def status_of(world: OperatorPorts, name: str) -> ChannelStatus:
    """One channel, with its hosts' health and its runners, which take calls for each channel."""
    running = list(world.inventory.hosts([name]))
    [status] = _channels(world, {name: world.ledger.name}, running)
    broken: list[Unreadable] = []
    records = rollouts(world, name, broken)
    found = troubles.around(world, name, [host for _, host in running], records)
    status = replace(
        status, unhealthy_hosts=found.unhealthy_hosts, unlisted_scopes=found.unlisted_scopes
    )
    return _with_judges(status, _Judges([*records, *found.watches], broken), found.not_read)


def statuses(world: OperatorPorts, ledgers: Mapping[str, str]) -> list[ChannelStatus]:
    """`ledgers` gives each channel's table."""
    channels = _channels(world, ledgers, world.inventory.hosts(ledgers))
    not_read: list[str] = []
    judges = troubles.attempt("the rollouts", lambda: _judges(world, ledgers), not_read) or {}
    return [_with_judges(one, judges.get(one.channel, _Judges()), not_read) for one in channels]


def _judges(world: OperatorPorts, ledgers: Mapping[str, str]) -> dict[str, _Judges]:
    """Reads the records by their groups' names, since DynamoDB cannot batch queries."""
    channels_at: dict[tuple[str, Key], list[str]] = defaultdict(list)
    for group in world.inventory.following_groups(ledgers):
        ledger = ledgers[group.channel]
        channels_at[ledger, rollout_key(group.channel, group.name)].append(group.channel)
        for table in {ledger, *group.ledgers}:  # A watch keeps its record in its own stack.
            channels_at[table, watch_key(group.name)].append(group.channel)
    places = {str(place): place for place in channels_at}
    broken: dict[str, Unreadable] = {}
    records = world.inventory.records(RolloutState, places, broken)
    judges: dict[str, _Judges] = defaultdict(_Judges)
    for label, place in places.items():
        for channel in channels_at[place]:
            if label in records:
                judges[channel].records.append(records[label])
            if label in broken:
                judges[channel].broken.append(broken[label])
    return judges


def _with_judges(status: ChannelStatus, judges: _Judges, not_read: Iterable[str]) -> ChannelStatus:
    obstacles = [troubles.obstacle_of(record) for record in judges.records]
    problems = filter(None, [status.problem, *obstacles, *map(str, judges.broken)])
    rollout_reports = {}
    watch_reports = {}
    hooks = {}
    for record in judges.records:
        if runs := tuple(r for r in record.hooks if r.unfinished or r.hook == HookName.DRAIN):
            hooks[record.spec.group] = runs
        if record.report and record.spec.watch_only:
            watch_reports[record.spec.group] = record.report
        elif record.report:
            rollout_reports[record.spec.group] = record.report
    return replace(
        status,
        problem="; ".join(problems) or None,
        rollouts=rollout_reports,
        hooks=hooks or None,
        host_watches=watch_reports,
        not_read=(*status.not_read, *not_read),
    )


def _channels(
    world: OperatorPorts, ledgers: Mapping[str, str], running: Iterable[tuple[str, Instance]]
) -> list[ChannelStatus]:
    inventory = world.inventory
    now = world.clock.now()
    values = inventory.parameters(ledgers)
    instances: dict[str, list[Instance]] = defaultdict(list)
    hosts: dict[str, Counter[str]] = defaultdict(Counter)
    stale: dict[str, dict[str, str]] = defaultdict(dict)
    for name, host in running:
        instances[name].append(host)
        hosts[name][host.image] += 1
        if name in values and host.image != values[name].value:
            stale[name][host.id] = host.image
    in_use = {image for counts in hosts.values() for image in counts}
    images = world.images.describe(in_use | {parameter.value for parameter in values.values()})

    partitions = {name: ledger_partition("channel", name) for name in ledgers}
    broken: dict[str, Unreadable] = {}
    places = {n: (ledgers[n], (partitions[n], "state")) for n in ledgers}
    states = inventory.records(ChannelState, places, broken)
    updated = [name for name in states if states[name].spec.policy]
    places = {n: (ledgers[n], (partitions[n], "heartbeat")) for n in updated}
    beats = inventory.records(Heartbeat, places, broken)
    places = {n: (ledgers[n], promotion_key(n)) for n in states if states[n].spec.gated}
    promotions = inventory.records(PromotionState, places, broken)
    places = {n: (ledgers[n], age_key(n)) for n in states if states[n].spec.max_age}
    broken_ages: dict[str, Unreadable] = {}
    age_records = inventory.records(AgeState, places, broken_ages)
    sources = {name: state.spec.source for name, state in states.items()}
    not_read: list[str] = []
    builds = troubles.attempt("the build", lambda: troubles.failed_builds(world, sources), not_read)

    def old_images(state: ChannelState) -> tuple[OldImage, ...]:
        name = state.name
        if name in broken_ages:
            raise broken_ages[name]
        if not state.spec.max_age:
            return ()
        remembered = age_records.get(name, AgeState(name)).created
        home = world.with_ledger(ledgers[name])
        return read_ages(home, state, instances[name], images, remembered).old

    def status(name: str) -> ChannelStatus:
        state = states.get(name)
        value = values[name].value if name in values else None
        if name in broken:
            return ChannelStatus(name, value, problem=str(broken[name]), hosts=hosts[name])
        if state is None or value is None:
            missing = f"its ledger {ledgers[name]} has no record of it" if value else _UNREADABLE
            return ChannelStatus(name, value, problem=missing, hosts=hosts[name])
        image = images.get(value)
        beat = beats.get(name)
        promotion = promotions.get(name)
        last_pass, last_pass_of = None, None
        if promotion:
            last_pass, last_pass_of = promotion.report, "promotion"
        elif beat and not _is_outdated(beat, state, now):
            last_pass, last_pass_of = Report(beat.time, beat.outcome, beat.detail), "updater"
        unread = list(not_read) if state.spec.source.kind == SourceKind.BUILD else []
        old = troubles.attempt("the images' ages", partial(old_images, state), unread) or ()
        problem = _image_problem(state, value, image) or _age_problem(old)
        if state.removed:
            problem = f"{troubles.REMOVED}; {problem}" if problem else troubles.REMOVED
        return ChannelStatus(
            channel=name,
            image=value,
            image_name=image.name if image else None,
            image_created=image.created if image else None,
            problem=problem,
            source=str(state.spec.source),
            pin=state.pin,
            freeze=state.freeze_at(now),
            coming_freezes=tuple(f for f in state.declared_freezes(now) if f.start > now) or None,
            quarantine=state.quarantine,
            hosts=hosts[name],
            last_pass=last_pass,
            last_pass_of=last_pass_of,
            candidates=promotion.candidates if promotion else (),
            stale_hosts=dict(sorted(stale[name].items())),
            max_image_age_seconds=state.spec.max_age_seconds,
            old_images=old or None,
            failed_build=(builds or {}).get(name),
            not_read=tuple(unread),
        )

    return [status(name) for name in sorted(ledgers)]


def _is_outdated(beat: Heartbeat, state: ChannelState, now: datetime) -> bool:
    """An updater runs daily, so the channel may have changed since its last report."""
    if beat.outcome in HOLD_REASONS:
        hold = state.hold_on(Change.MOVE, now)
        return hold is None or not beat.detail.endswith(hold.summary)
    return state.parameter is not None and state.parameter.modified > beat.time


def _age_problem(old: Iterable[OldImage]) -> str | None:
    breached = [item.image for item in old if item.breached]
    return f"it is past its max_image_age, with {some(breached)}" if breached else None


def _image_problem(state: ChannelState, image_id: str, image: Image | None) -> str | None:
    if why := why_unlaunchable(image, state.spec.requirements):
        return f"its image {why}"
    if image_id in state.barred:
        return "its image is quarantined"
    if state.spec.gated and image_id in state.withdrawn:
        return "its source has rolled back, quarantined or denied its image"
    if image and (why := why_bad(state, image, state.spec.enforced_policy)):
        return f"its image {why}"
    return None
