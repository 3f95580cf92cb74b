"""The next step of a rollout.

A failure either quarantines another image or halts, and a halt lasts until the target changes,
the group mends or a person resumes it. So a rollout cannot loop.
"""

from collections import Counter
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Literal

from .reports import Notice, NoticeKind, minute
from .rollout import Failure, Halt, RolloutState, Run, Sight
from .rollout_health import failure, new_hosts, proved, refresh_failure, suspect, track, trial

Action = Literal["start", "cancel", "restore"]
REFRESH_VISIBLE_WITHIN = timedelta(minutes=10)


@dataclass(frozen=True)
class Step:
    state: RolloutState
    """To be saved before the action is taken."""
    reason: str
    detail: str
    action: Action | None = None


def decide(state: RolloutState, sight: Sight) -> Step:
    if state.good is None:
        images = Counter(host.image for host in sight.hosts)
        state = replace(state, good=max(images, key=images.__getitem__, default=sight.target.image))
    if state.run is None:
        return _at_rest(state, sight)
    run = state.run
    if run.phase in ("failing", "restored"):
        return _failing(state, run, sight)

    run = track(replace(run, suspects=_suspects(state, run.suspects, sight)), sight)
    abandoned = run.target.image in sight.quarantine and run.phase != "waiting"
    if not abandoned and (found := failure(state.spec, run, sight)):
        return _fail(state, run, found, sight)
    # A bake is left to finish, or a channel that moves often would never have a good image.
    if abandoned or (run.target != sight.target and (run.phase != "baking" or sight.rolled_back)):
        ours = run.refresh or (_adoptable(run, sight) if run.phase == "starting" else None)
        run = Run(sight.target, run.started, suspects=run.suspects, urgent=run.urgent, refresh=ours)
    phase = {"waiting": _waiting, "starting": _starting, "refreshing": _refreshing}
    return phase.get(run.phase, _baking)(replace(state, run=run), run, sight)


def _suspects(state: RolloutState, known: tuple[str, ...], sight: Sight) -> tuple[str, ...]:
    new = () if sight.rolled_back else (sight.target.image,)
    present = {sight.target.image, *(host.image for host in sight.hosts)}
    present |= {state.run.target.image} if state.run else set()
    cleared = {state.good, *sight.quarantine}
    return tuple(i for i in dict.fromkeys((*known, *new)) if i in present and i not in cleared)


def _at_rest(state: RolloutState, sight: Sight) -> Step:
    if state.halt and state.halt.target == sight.target:
        unwell = sight.firing or not all(host.connected for host in sight.hosts)
        if sight.stale or sight.problem or unwell:
            return Step(state, "halted", state.halt.cause)
    state = replace(state, halt=None)
    if not sight.stale and sight.target.image == state.good:
        return Step(state, "current", f"{len(sight.hosts)} hosts, all on {state.good}")
    return decide(replace(state, run=Run(sight.target, sight.now)), sight)


def _waiting(state: RolloutState, run: Run, sight: Sight) -> Step:
    spec, image = state.spec, run.target.image
    if (ours := sight.refresh(run.refresh)) and ours.active:
        return Step(state, "cancelling", "the target changed during the refresh", "cancel")
    if sight.problem:
        return _blocked(state, "unfit", f"{image} {sight.problem}", sight)
    if not sight.stale and image == state.good and not run.urgent:
        return _at_rest(replace(state, run=None), sight)
    if not sight.hosts:
        return Step(state, "empty", "the group has no hosts")
    urgent = run.urgent or any(host.image in sight.quarantine for host in sight.hosts)
    if not sight.stale:
        last = max(host.launched for host in sight.hosts)
        warm = last + timedelta(seconds=spec.pace.warmup_seconds)
        return _bake(state, replace(run, urgent=urgent), warm, sight)
    if any(refresh.active for refresh in sight.refreshes):
        return Step(state, "other-refresh", "someone else's instance refresh is running")
    if not urgent:
        if sight.firing:
            cause = f"the alarm {sight.firing[0]} was already firing"
            return _blocked(state, "alarm-firing", cause, sight)
        if sight.ahead:
            return Step(state, "ordered", f"waits for {', '.join(sight.ahead)}")
        if spec.window and not spec.window.is_open(sight.now):
            return Step(state, "window", f"waits for the window {spec.window}")

    latest = sight.refreshes[0].id if sight.refreshes else None
    run = replace(
        run,
        phase="starting",
        started=sight.now,
        urgent=urgent,
        refresh=None,
        earlier_refresh=latest,
    )
    detail = f"replacing {len(sight.hosts)} hosts with {image}"
    return Step(
        _tell(replace(state, run=run), "rollout-started", sight, detail),
        "starting",
        detail,
        "start",
    )


def _adoptable(run: Run, sight: Sight) -> str | None:
    """The pass that started a refresh may have died before it saved the id."""
    latest = sight.refreshes[0].id if sight.refreshes else None
    return None if latest == run.earlier_refresh else latest


def _starting(state: RolloutState, run: Run, sight: Sight) -> Step:
    if ours := _adoptable(run, sight):
        run = replace(run, phase="refreshing", refresh=ours)
        return _refreshing(replace(state, run=run), run, sight)
    return Step(state, "starting", f"replacing hosts with {run.target.image}", "start")


def _refreshing(state: RolloutState, run: Run, sight: Sight) -> Step:
    refresh = sight.refresh(run.refresh)
    if refresh is None and sight.now - run.started > REFRESH_VISIBLE_WITHIN:
        return _fail(state, run, Failure(f"the instance refresh {run.refresh} is gone"), sight)
    if refresh is None or refresh.active:
        percent = refresh.percent if refresh else 0
        return Step(state, "refreshing", f"{percent}% done, {len(sight.stale)} hosts to go")
    if refresh.status == "Cancelled":
        return _fail(state, run, Failure("someone cancelled the instance refresh"), sight)
    if refresh.status != "Successful":
        return _fail(state, run, refresh_failure(state.spec, run, sight, refresh.detail), sight)
    if sight.stale:
        return _fail(state, run, Failure(f"{sight.stale[0].id} outlasted the refresh"), sight)
    if not sight.hosts:  # The group went to zero, so nothing is proved.
        return decide(replace(state, run=None), sight)
    return _bake(state, run, refresh.ended or sight.now, sight)


def _bake(state: RolloutState, run: Run, since: datetime, sight: Sight) -> Step:
    until = since + timedelta(seconds=state.spec.bake_seconds)
    run = replace(run, phase="baking", bake_until=until)
    return _baking(replace(state, run=run), run, sight)


def _baking(state: RolloutState, run: Run, sight: Sight) -> Step:
    assert run.bake_until
    if sight.now < run.bake_until:
        return Step(state, "baking", f"until {minute(run.bake_until)}")
    if not all(host.connected for host in new_hosts(run, sight)):
        return Step(state, "baking", f"until every new host has joined {state.spec.cluster}")
    if not any(host.matches(run.target) for host in sight.hosts) and not sight.launch_errors:
        return decide(replace(state, run=None), sight)  # They were scaled in, and proved nothing.
    if not proved(state.spec, run, sight):
        if sight.now < run.bake_until + trial(state.spec):
            return Step(state, "baking", "until a new host has stayed healthy through its warmup")
        found = Failure("no new host stayed healthy", suspect(run, run.target))
        return _fail(state, run, found, sight)
    if still := [n.alarm for n in sight.noises if n.end is None and n.start <= run.bake_until]:
        return _fail(state, run, Failure(f"the alarm {still[0]} is still firing"), sight)
    state = replace(state, run=None, good=run.target.image)
    done = f"every host runs {run.target.image} and is healthy"
    return decide(_tell(state, "rollout-finished", sight, done), sight)


def _fail(state: RolloutState, run: Run, found: Failure, sight: Sight) -> Step:
    run = replace(run, phase="failing", failure=found, failed_at=sight.now)
    if run.refresh is None and state.run and state.run.phase == "starting":
        run = replace(run, refresh=_adoptable(run, sight))
    return _failing(replace(state, run=run), run, sight)


def _failing(state: RolloutState, run: Run, sight: Sight) -> Step:
    assert run.failure
    spec, ours = state.spec, sight.refresh(run.refresh)
    if ours and ours.active and ours.status != "Cancelling":
        return Step(state, "cancelling", run.failure.cause, "cancel")
    if run.phase == "failing" and run.failure.blamed and spec.owned and not spec.notify_only:
        return Step(state, "restoring", run.failure.cause, "restore")
    if ours and ours.active:
        return Step(state, "cancelling", run.failure.cause)
    if run.phase == "restored":
        return decide(replace(state, run=Run(sight.target, sight.now, urgent=True)), sight)
    cause = f"{'the recovery failed too: ' * run.urgent}{run.failure.cause}"
    state = replace(state, run=None, halt=Halt(run.target, cause))
    advice = f"stopped, because {cause}. Nothing more is replaced. " + (
        f"Look with: freshfleet status {spec.channel}. Then roll back, or run: freshfleet resume "
        f"{spec.channel}"
        if spec.owned
        else "It starts again when the parameter or the launch template changes."
    )
    return Step(_tell(state, "rollout-halted", sight, advice), "halted", cause)


def restored(state: RolloutState, image: str, sight: Sight) -> RolloutState:
    """The blamed images are quarantined, and the channel holds another."""
    assert state.run and state.run.failure
    found, channel = state.run.failure, state.spec.channel
    summary = (
        f"{found.cause}, so {' and '.join(found.blamed)} is quarantined and hosts go to {image}. "
        f"If the image was not the cause, run: freshfleet release {channel} {found.blamed[0]}"
    )
    state = replace(state, run=replace(state.run, phase="restored"))
    return _tell(state, "rollout-failed", sight, summary)


def not_restored(state: RolloutState, why: str) -> RolloutState:
    assert state.run and state.run.failure
    found = Failure(f"{state.run.failure.cause}, and the channel cannot go back: {why}")
    return replace(state, run=replace(state.run, failure=found))


def _blocked(state: RolloutState, reason: str, cause: str, sight: Sight) -> Step:
    if not state.report or state.report.reason != reason:
        state = _tell(state, "rollout-blocked", sight, f"no host is replaced, because {cause}")
    return Step(state, reason, cause)


def _tell(state: RolloutState, kind: NoticeKind, sight: Sight, text: str) -> RolloutState:
    spec = state.spec
    summary = f"{spec.channel}, group {spec.group}: {text}"
    notice = Notice(spec.channel, kind, sight.target.image, summary, spec.group)
    return replace(state, notices=(*state.notices, notice))
