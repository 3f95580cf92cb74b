"""What keeps a channel or a fleet on its image, and what would clear it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from ..channel.decisions import Candidate, Reason
from ..channel.records import Change, ChannelState, Heartbeat, Hold, HoldKind
from ..channel.spec import SourceKind
from ..promotion.records import PromotionState
from ..promotion.spec import APPROVAL, FINAL, FROZEN, SOAK, WINDOW, PromotionSpec
from ..rollout.records import RolloutReason, RolloutState
from ..shared.codec import Word
from ..shared.reports import Report, minute

SILENT_AFTER = timedelta(hours=1)
"""Promotions and rollouts run every few minutes."""


class HoldupKind(Word):
    PIN = "pin"
    PAUSE = "pause"
    FREEZE = "freeze"
    HALT = "halt"
    WINDOW = "window"
    PROTECTED = "protected-hosts"
    APPROVAL = "approval"
    VERDICT = "verdict"
    GATE = "gate"
    SOAK = "soak"
    DRY_RUN = "dry-run"
    NO_UPDATER = "no-updater"
    NO_PROMOTION = "no-promotion"
    NO_ROLLOUT = "no-rollout"
    NO_NEWER_IMAGE = "no-newer-image"
    NOT_RUNNING = "not-running"
    ROLLOUT = "rollout"
    """The rollout is at work, or waits for something that has no kind of its own."""
    MOVING = "moving"


@dataclass(frozen=True)
class Holdup:
    kind: HoldupKind
    cause: str
    fix: str
    """What to do about it. If there is a command, that comes last."""


@dataclass(frozen=True)
class ChannelRecords:
    """What the channel's partition of the ledger says."""

    state: ChannelState
    heartbeat: Heartbeat | None = None
    promotion: PromotionState | None = None
    rollouts: Sequence[RolloutState] = ()


def holdup(records: ChannelRecords, image: str, group: str | None, now: datetime) -> Holdup:
    """Says why `image` is still in use, by the hosts of `group` or by hosts that are in none.

    Hosts that run the channel's own image wait for whatever the channel waits for.
    """
    state = records.state
    if image == state.image:
        return _of_channel(records, now)
    if group is None:
        cause = "nothing replaces a host that is in no Auto Scaling group"
        return Holdup(HoldupKind.NO_ROLLOUT, cause, "Launch a new one, and terminate the old")
    for rollout in records.rollouts:
        if rollout.spec.group == group and not rollout.spec.watch_only:
            return _of_rollout(state, rollout, now)
    refresh = f"aws autoscaling start-instance-refresh --auto-scaling-group-name {group}"
    fix = f"Add a FleetRollout, or run: {refresh}"
    return Holdup(HoldupKind.NO_ROLLOUT, "the group has no rollout", fix)


def _of_hold(state: ChannelState, hold: Hold) -> Holdup:
    cause = f"the channel is {hold.summary}"
    if hold.kind == HoldKind.PIN:
        return Holdup(HoldupKind.PIN, cause, f"Run: freshfleet unpin {state.name}")
    return Holdup(HoldupKind.FREEZE, cause, f"Run: freshfleet unfreeze {state.name}")


def _of_channel(records: ChannelRecords, now: datetime) -> Holdup:
    state = records.state
    spec = state.spec
    hold = state.hold_on(Change.MOVE, now)
    # Gates run in a freeze and an urgent fix passes one, so lifting it would clear no gate.
    if hold and not (hold.kind == HoldKind.FREEZE and _only_gates_hold(records.promotion)):
        return _of_hold(state, hold)
    if spec.gated:
        return _of_promotion(state, records.promotion, now)
    if spec.source.kind == SourceKind.IMAGE:
        fix = "Give the channel a newer image as its source, and deploy"
        return Holdup(HoldupKind.NO_NEWER_IMAGE, "the channel's source is that one image", fix)
    if spec.policy:
        return _of_updater(state, records.heartbeat, now)
    if spec.takes_each_build:
        return _nothing_newer(state)
    fix = f"Add an AmiUpdater, or run: freshfleet promote {state.name} IMAGE --force"
    return Holdup(HoldupKind.NO_UPDATER, "the channel has no updater", fix)


def _only_gates_hold(promotion: PromotionState | None) -> bool:
    """Whether newer images are on offer, and none of them has got as far as the freeze."""
    if promotion is None or not promotion.candidates:
        return False
    return not any(FROZEN in candidate.held for candidate in promotion.candidates)


def _of_updater(state: ChannelState, beat: Heartbeat | None, now: datetime) -> Holdup:
    spec = state.spec
    if spec.dry_run:
        return _dry_run("updater")
    if beat is None or now - beat.time > timedelta(seconds=spec.silence_seconds):
        return _not_running(state, "updater", beat)
    if beat.outcome == Reason.SOAKING:
        fix = f"Wait, or run: freshfleet expedite {state.name} IMAGE"
        return Holdup(HoldupKind.SOAK, beat.detail, fix)
    if beat.outcome in (Reason.CURRENT, Reason.NEWER):
        return _nothing_newer(state)
    fix = f"To see what that will do, run: freshfleet check {state.name}"
    return Holdup(HoldupKind.MOVING, "the channel waits for its updater's next run", fix)


def _nothing_newer(state: ChannelState) -> Holdup:
    source = state.spec.source
    if source.kind == SourceKind.BUILD:
        cause = "the build has made no newer image that the channel can take"
        fix = f"Run: freshfleet build {state.name}"
    elif source.kind == SourceKind.CHANNEL:
        cause = f"the source channel {source.ref} has no newer image"
        fix = f"To see why, run: freshfleet status {source.ref}"
        if source.region:
            fix += f" --region {source.region}"
    else:
        cause = "the vendor has published no newer image that the channel can take"
        fix = (
            "Change the source if it has ended. To see any image that was passed over, run: "
            f"freshfleet check {state.name}"
        )
    return Holdup(HoldupKind.NO_NEWER_IMAGE, cause, fix)


def _of_promotion(state: ChannelState, promotion: PromotionState | None, now: datetime) -> Holdup:
    if promotion is None:
        fix = f"Add an AmiPromotion, or run: freshfleet promote {state.name} IMAGE --force"
        return Holdup(HoldupKind.NO_PROMOTION, "the channel has no promotion", fix)
    if promotion.candidates:
        return _of_candidate(promotion.spec, min(promotion.candidates, key=_distance))
    if _is_silent(promotion.report, now):
        return _not_running(state, "promotion", promotion.report)
    return _nothing_newer(state)


def _distance(candidate: Candidate) -> tuple[bool, bool, int]:
    """Orders images by how far they are from being promoted."""
    held = candidate.held
    has_failed = bool(held.keys() & FINAL)
    is_soaking = SOAK in held
    return has_failed, is_soaking, len(held)


def _of_candidate(spec: PromotionSpec, candidate: Candidate) -> Holdup:
    held = candidate.held
    cause = f"{candidate.image} {'; '.join(held.values())}"
    target = f"{spec.channel} {candidate.image}"
    for check in spec.attestations:
        if check in held:
            attest = f"freshfleet attest {target} --check {check} --passed"
            return Holdup(HoldupKind.VERDICT, cause, f"Have the job that tests it run: {attest}")
    if APPROVAL in held:
        return Holdup(HoldupKind.APPROVAL, cause, f"Run: freshfleet approve {target}")
    for gate, kind in ((WINDOW, HoldupKind.WINDOW), (SOAK, HoldupKind.SOAK)):
        if gate in held:
            return Holdup(kind, cause, f"Wait, or run: freshfleet expedite {target}")
    fix = f"Mend that, or run: freshfleet promote {target} --force"
    if held.keys() & FINAL:
        fix = f"It takes another image. To see them all, run: freshfleet check {spec.channel}"
    return Holdup(HoldupKind.GATE, cause, fix)


def _of_rollout(state: ChannelState, rollout: RolloutState, now: datetime) -> Holdup:
    resume = f"freshfleet resume {state.name}"
    report = rollout.report
    if rollout.spec.dry_run:
        return _dry_run("rollout")
    if rollout.pause:
        return Holdup(HoldupKind.PAUSE, f"the rollout is {rollout.pause.summary}", f"Run: {resume}")
    if rollout.halt:
        cause = f"the rollout has halted: {rollout.halt.cause}"
        return Holdup(HoldupKind.HALT, cause, f"Mend that, and run: {resume}")
    if hold := state.hold_on(Change.REPLACEMENT, now):
        return _of_hold(state, hold)
    # Urgent fixes and recoveries pass a freeze, so only the rollout knows whether one holds it.
    freeze = state.freeze_at(now)
    if freeze and report and report.reason == RolloutReason.FROZEN:
        return _of_hold(state, freeze)
    if report and report.reason == RolloutReason.WINDOW:
        fix = f"Widen the window, or run: freshfleet expedite {state.name} {state.image}"
        return Holdup(HoldupKind.WINDOW, f"the rollout {report.detail}", fix)
    if report and report.reason == RolloutReason.PROTECTED:
        fix = (
            "To clear it, run: aws autoscaling set-instance-protection --auto-scaling-group-name "
            f"{rollout.spec.group} --no-protected-from-scale-in --instance-ids HOST"
        )
        return Holdup(HoldupKind.PROTECTED, report.detail, fix)
    if report is None or _is_silent(report, now):
        return _not_running(state, "rollout", report)
    cause = f"the rollout's last run says {report.reason}: {report.detail}"
    return Holdup(HoldupKind.ROLLOUT, cause, f"If that lasts, run: freshfleet doctor {state.name}")


def _is_silent(report: Report | None, now: datetime) -> bool:
    return report is None or now - report.time > SILENT_AFTER


def _not_running(state: ChannelState, what: str, last: Report | Heartbeat | None) -> Holdup:
    since = f"since {minute(last.time)}" if last else "yet"
    fix = f"Read its function's log, and run: freshfleet doctor {state.name}"
    return Holdup(HoldupKind.NOT_RUNNING, f"the {what} has not finished a run {since}", fix)


def _dry_run(what: str) -> Holdup:
    return Holdup(HoldupKind.DRY_RUN, f"the {what} has dry_run=True", "Remove that, and deploy")
