"""Everything that a rollout's decision depends on, read in one go."""

from ..core.errors import FreshfleetError, ParameterMissing
from ..core.hosts import Group
from ..core.names import GROUP_TAG
from ..core.ports import World
from ..core.rollout import FleetHost, RolloutSpec, RolloutState, Sight, Target, rollout_key
from .record import settle


def look(world: World, record: RolloutState) -> Sight:
    spec, now = record.spec, world.clock.now()
    # Refreshes first: hosts that were listed before one ended would seem to have outlasted it.
    refreshes = world.groups.refreshes(spec.group)
    group = world.groups.get(spec.group)
    if group is None:
        raise FreshfleetError(f"The Auto Scaling group {spec.group} no longer exists")
    hosts = _hosts(world, spec, group)

    state = settle(world, spec.channel) if spec.owned else None
    parameter = state.parameter if state else world.parameters.get(spec.channel)
    if parameter is None:
        raise ParameterMissing(f"The parameter {spec.channel} does not exist")
    target = Target(parameter.value, _templates(world, spec, group))
    quarantine = frozenset(state.barred if state else ())
    image = world.images.describe([target.image]).get(target.image)
    problem = None if image and image.state == "available" else "cannot be launched"
    since = record.run.started if record.run else now
    moved = max(since, parameter.modified)  # Launches before it were of another image.
    return Sight(
        now=now,
        target=target,
        problem="is quarantined" if target.image in quarantine else problem,
        rolled_back=bool(state and state.cause and state.cause.kind.endswith("rollback")),
        quarantine=quarantine,
        hosts=hosts,
        refreshes=tuple(refreshes),
        noises=tuple(world.alarms.noises(spec.alarms, since)) if spec.alarms else (),
        ahead=tuple(other for other in spec.after if not _finished(world, spec, other, target)),
        launch_errors=tuple(world.groups.launch_errors(spec.group, moved) if record.run else ()),
    )


def _templates(world: World, spec: RolloutSpec, group: Group) -> tuple[str, ...]:
    templates = [world.instances.template(*name.split(":")) for name in group.templates]
    if not templates or not all(template.follows(spec.channel) for template in templates):
        raise FreshfleetError(
            f"{spec.group} does not launch from resolve:ssm:{spec.channel}, so replacing its "
            "hosts would not change their image. Give it an AmiLaunchTemplate on that channel."
        )
    return tuple(f"{template.id}:{template.version}" for template in templates)


def _hosts(world: World, spec: RolloutSpec, group: Group) -> tuple[FleetHost, ...]:
    serving = [host for host in group.hosts if host.lifecycle.startswith(("InService", "Pending"))]
    if not serving:
        return ()
    instances = {item.id: item for item in world.instances.tagged(GROUP_TAG, spec.group)}
    joined = world.clusters.registrations(spec.cluster) if spec.cluster else None
    return tuple(
        FleetHost(
            id=host.id,
            image=instances[host.id].image,
            template=host.template,
            launched=instances[host.id].launched,
            registered=joined is None or host.id in joined,
            connected=joined is None or (host.id in joined and joined[host.id].connected),
            healthy=host.healthy,
        )
        for host in serving
        if host.id in instances  # EC2 lists a new one a moment after Auto Scaling does.
    )


def _finished(world: World, spec: RolloutSpec, group: str, target: Target) -> bool:
    other = world.ledger.get(RolloutState, rollout_key(spec.channel, group))
    if other is None or other.report is None or other.halt:
        return False
    if other.run:  # A group at zero proves nothing, and must not hold the rest for ever.
        return other.report.reason == "empty" and other.run.target.image == target.image
    return other.good == target.image
