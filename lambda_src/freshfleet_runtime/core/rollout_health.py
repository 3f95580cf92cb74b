"""Whether a rollout has failed, and whether an image is to blame."""

import re
from dataclasses import replace
from datetime import datetime, timedelta

from .rollout import Failure, FleetHost, RolloutSpec, Run, Sight, Target

DISCONNECTED = timedelta(minutes=5)
"""A healthy agent drops its connection for a moment several times an hour."""
_NO_ROOM = re.compile(r"capacity|quota|limit|free addresses|not supported in your", re.IGNORECASE)
_LOCKED = re.compile(r"KMS|Client\.InternalError")


def track(run: Run, sight: Sight) -> Run:
    """Remembers what a later pass could no longer see."""
    launches = [host.launched for host in sight.hosts if host.image == run.target.image]
    lost = [host.id for host in new_hosts(run, sight) if host.registered and not host.connected]
    return replace(
        run,
        exposed=run.exposed or min(launches, default=None),
        disconnected={host: run.disconnected.get(host, sight.now) for host in lost},
    )


def new_hosts(run: Run, sight: Sight) -> list[FleetHost]:
    return [
        host
        for host in sight.hosts
        if host.image in run.suspects or (host.matches(run.target) and host.launched >= run.started)
        if run.bake_until is None or host.launched < run.bake_until
    ]


def failure(spec: RolloutSpec, run: Run, sight: Sight) -> Failure | None:
    """Before its refresh starts, a run fails only on what can be blamed on an image."""
    found = (*_host_failures(spec, run, sight), *_alarm_failures(spec, run, sight))
    # A host whose volume cannot be decrypted ends within seconds, and no pass ever sees it.
    if locked := next(filter(_LOCKED.search, sight.launch_errors), None):
        found += (Failure(f"new hosts end as they launch: {locked}", suspect(run, sight.target)),)
    blaming = next((item for item in found if item.blamed), None)
    return blaming or (found[0] if found and run.phase != "waiting" else None)


def suspect(run: Run, target: Target) -> tuple[str, ...]:
    return (target.image,) if target.image in run.suspects else ()


def refresh_failure(spec: RolloutSpec, run: Run, sight: Sight, detail: str) -> Failure:
    cause = " ".join([f"the refresh failed: {detail}", *sight.launch_errors[:1]])
    return Failure(cause, () if _NO_ROOM.search(cause) else blame(spec, run, sight, sight.now))


def trial(spec: RolloutSpec) -> timedelta:
    """From a host's launch to the end of its bake."""
    return timedelta(seconds=max(spec.pace.warmup_seconds, spec.join_seconds) + spec.bake_seconds)


def proved(spec: RolloutSpec, run: Run, sight: Sight) -> bool:
    """Hosts that crash and are replaced over and over look new at every pass."""
    warm = sight.now - timedelta(seconds=spec.pace.warmup_seconds)
    return any(
        host.matches(run.target) and host.connected and host.healthy and host.launched <= warm
        for host in sight.hosts
    )


def blame(spec: RolloutSpec, run: Run, sight: Sight, when: datetime) -> tuple[str, ...]:
    """The new images that had launched hosts by then, and had not yet baked."""
    images = {
        host.image for host in sight.hosts if timedelta(0) <= when - host.launched <= trial(spec)
    }
    if run.phase != "waiting" and run.exposed and run.exposed <= when <= (run.bake_until or when):
        images.add(run.target.image)
    return tuple(image for image in run.suspects if image in images)


def _host_failures(spec: RolloutSpec, run: Run, sight: Sight) -> list[Failure]:
    found = []
    for host in new_hosts(run, sight):
        due = host.launched + timedelta(seconds=spec.join_seconds)
        if not host.registered and sight.now >= due:
            cause, when = f"{host.id} did not join {spec.cluster}", host.launched
        elif sight.now - (when := run.disconnected.get(host.id, sight.now)) >= DISCONNECTED:
            cause = f"{host.id} lost its connection to {spec.cluster}"
        else:
            continue
        guilty = host.image in blame(spec, run, sight, when)
        found.append(Failure(cause, (host.image,) if guilty else ()))
    return found


def _alarm_failures(spec: RolloutSpec, run: Run, sight: Sight) -> list[Failure]:
    if run.urgent and not run.suspects:  # Alarms lag, so these are judged when the bake ends.
        return []
    return [
        Failure(f"the alarm {noise.alarm} fired", blame(spec, run, sight, noise.start))
        for noise in sight.noises
        if run.started < noise.start <= (run.bake_until or noise.start)
    ]
