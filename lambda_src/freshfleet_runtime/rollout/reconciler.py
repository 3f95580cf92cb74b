"""One pass over a group: read, decide and act, until there is only waiting left."""

import logging
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta

from ..shared import names
from ..shared.errors import Conflict, FreshfleetError, Transient
from ..shared.outbox import deliver
from ..shared.reports import Report
from . import hook_calls, host_log
from .actions import Act, Wait
from .decisions import activity, decide, decide_blind
from .health import hosts_not_joined
from .host_log import Explain, cause_in_report
from .imported import follow_owner
from .performing import Pass, perform, save_with_lease
from .ports import RolloutPorts
from .reading import read_fleet, read_group_alone, read_hooks
from .records import RollbackPhase, RolloutReason, RolloutState, rollout_key
from .snapshot import FleetSnapshot

log = logging.getLogger(__name__)

MAX_STEPS = 20
MAX_TRIES = 3
# A read of 10,000 hosts takes over half a minute, and the function has three.
LAST_READ_WITHIN = timedelta(seconds=100)
ROLLBACK_MOVES_WITHIN = timedelta(minutes=30)

Loaded = tuple[RolloutPorts, RolloutPorts, RolloutState]
"""The world whose ledger has the group's record, the one with the channel's, and the record."""


def roll(
    world: RolloutPorts, channel: str, group: str, actor: str, explain: Explain = cause_in_report
) -> Report:
    def load() -> Loaded | Report:
        record = world.ledger.get(RolloutState, rollout_key(channel, group))
        if record is None:  # The schedule comes before the record, and goes after it.
            detail = f"{group} has no rollout of {channel}"
            return Report(world.clock.now(), RolloutReason.UNREGISTERED, detail)
        if record.spec.owned:
            return world, world, record
        home, record = follow_owner(world, record)
        return home, home, record

    return run_pass(world, load, actor, explain)


def run_pass(
    world: RolloutPorts, load: Callable[[], Loaded | Report], actor: str, explain: Explain
) -> Report:
    """Passes may overlap. The one that saves first goes on, and the other leaves it the work."""
    started = world.clock.now()
    for _ in range(MAX_TRIES):
        try:
            loaded = load()
            if isinstance(loaded, Report):
                return loaded
            home, channel_home, record = loaded
            if record.lease_until and world.clock.now() < record.lease_until:
                break
            return _pass(Pass(home, channel_home, world, actor, started), record, explain)
        except Conflict as conflict:
            log.info("%s", conflict)
        if world.clock.now() - started > LAST_READ_WITHIN:
            break
    return Report(world.clock.now(), RolloutReason.REPLACING, "another pass is at work")


def _pass(this: Pass, record: RolloutState, explain: Explain) -> Report:
    world = this.world
    last_action, refusal = None, None
    for _ in range(MAX_STEPS):
        fleet, failure = _read(this, record)
        fleet = read_hooks(this.own, record, fleet)
        record, step = decide_blind(record, fleet) if failure else decide(record, fleet)
        # The same action twice in a row means that the read does not show the first yet.
        if isinstance(step, Wait) or step.action == last_action:
            break
        announced = save_with_lease(world, step.state)
        result = perform(this, announced, step.action, fleet)
        record, last_action, refusal = result.state, step.action, result.refusal
        if not result.done or world.clock.now() - this.started > LAST_READ_WITHIN:
            break
        if record != announced:  # Saved at once, so that a crash does not repeat an undo.
            record = save_with_lease(world, record)

    report = _report(record, step, fleet, refusal)
    record = replace(record, report=report, lease_until=None)
    sighting = host_log.sight(this.channel_world, record, fleet, explain)
    record = replace(record, bookmark=host_log.advance(record.bookmark, sighting))
    record = deliver(world, world.ledger.save(record))
    host_log.write(this.own, world.ledger, record, sighting)
    if any(hook.function for hook in record.spec.hooks.values()):
        hook_calls.forget_finished_calls(this.own, record)
    if failure:
        raise failure
    if fleet.unread:  # With no reading of the metric, the alarm fires.
        group = record.spec.group
        raise FreshfleetError(f"No healthy host of {group} is replaced: {'; '.join(fleet.unread)}")
    measure(world, record, fleet)
    return report


def _read(this: Pass, record: RolloutState) -> tuple[FleetSnapshot, Exception | None]:
    """A channel or template that cannot be read must not leave the rollout's changes in place."""
    try:
        return read_fleet(this.channel_world, record), None
    except Exception as error:
        passing = isinstance(error, Transient | Conflict) and not record.pause
        if passing or not record.has_changes_to_undo or record.spec.dry_run:
            raise
        return read_group_alone(this.world, record), error


def _report(
    record: RolloutState, step: Act | Wait, fleet: FleetSnapshot, refusal: str | None
) -> Report:
    if isinstance(step, Wait):
        return Report(fleet.now, step.reason, step.detail)
    return Report(fleet.now, activity(record), refusal or "the next run takes the next step")


def measure(world: RolloutPorts, record: RolloutState, fleet: FleetSnapshot | None) -> None:
    """With no snapshot, it gives each alarm its first reading."""
    spec, rollback = record.spec, record.rollback
    values = {}
    if not spec.watch_only:
        moving = rollback is not None and rollback.phase != RollbackPhase.CONTROL
        late = rollback is not None and world.clock.now() - rollback.since > ROLLBACK_MOVES_WITHIN
        stuck = moving and late and not record.pause
        values[names.METRIC_ROLLOUT_HALTED] = int(record.halt is not None or stuck)
        values[names.METRIC_STALE_HOSTS] = len(fleet.stale) if fleet else 0
    if spec.cluster and not spec.dry_run:
        values[names.METRIC_HOSTS_NOT_JOINED] = hosts_not_joined(record, fleet) if fleet else 0
    world.telemetry.measure(names.GROUP_DIMENSION, spec.group, values)
