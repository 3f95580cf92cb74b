"""Finds what is wrong with a channel, and says how to mend it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

from ..age.reading import read_ages
from ..age.records import AgeState, age_key
from ..channel.known_bad import why_bad
from ..channel.records import ChannelState, Heartbeat, Parameter
from ..promotion.records import PromotionState, promotion_key
from ..rollout.listing import rollouts
from ..shared import names
from ..shared.codec import Word
from ..shared.errors import NotFound, Unreadable
from ..shared.images import IMAGE_ID, why_unlaunchable
from ..shared.instances import Instance
from ..shared.reports import counted, minute
from . import troubles
from .ports import OperatorPorts

SILENCE = timedelta(minutes=20)
UNLISTED_FIX = (
    "check that the App is installed there and may manage runners, with freshfleet runners setup"
)


class Kind(Word):
    UNREADABLE = "unreadable"
    MISSING = "missing"
    DATA_TYPE = "data-type"
    NOT_AN_IMAGE = "not-an-image"
    UNTAGGED = "untagged"
    NO_LEDGER = "no-ledger"
    NO_CHANNEL = "no-channel"
    UNLAUNCHABLE = "unlaunchable"
    QUARANTINED = "quarantined"
    WITHDRAWN = "withdrawn"
    DEAD_SCHEDULE = "dead-schedule"
    NO_PROMOTION = "no-promotion"
    HALTED = "halted"
    BLOCKED = "blocked"
    PAUSED = "paused"
    BUILD_FAILED = "build-failed"
    UNHEALTHY_HOSTS = "unhealthy-hosts"
    UNLISTED_SCOPE = "unlisted-scope"
    STALE_HOSTS = "stale-hosts"
    TOO_OLD = "too-old"
    NOT_READ = "not-read"


WARNINGS = (Kind.STALE_HOSTS, Kind.NOT_READ)


@dataclass(frozen=True)
class Finding:
    channel: str
    kind: Kind
    problem: str
    fix: str
    warning: bool = False
    """A warning may be as the owner wants it, so it does not set the exit code."""


Found = Iterator[tuple[Kind, str, str]]
"""Each finding's kind, problem and fix."""


def examine(world: OperatorPorts, name: str) -> list[Finding]:
    """A parameter that no channel owns is a finding, and gets the checks that need no ledger."""
    findings = []
    try:
        for kind, problem, fix in _examine(world, name):
            findings.append(Finding(name, kind, problem, fix, warning=kind in WARNINGS))
    except Unreadable as error:
        findings.append(Finding(name, *_unreadable(error)))
    return findings


def _unreadable(error: Unreadable) -> tuple[Kind, str, str]:
    return Kind.UNREADABLE, error.problem, error.fix


def _examine(world: OperatorPorts, name: str) -> Found:
    parameter = world.parameters.get(name)
    put = f"aws ssm put-parameter --name {name} --type String --data-type {names.IMAGE_DATA_TYPE}"
    tagged = (world.parameters.tags(name) or {}).get(names.TAG_LEDGER)
    ledger = tagged or world.inventory.ledger_with(name)
    tag = f"--tags Key={names.TAG_LEDGER},Value={ledger}"
    if parameter is None:
        known = world.with_ledger(ledger).ledger.channel(name) if ledger else None
        if known:
            fix = f"{put} --value {known.image} {tag}"
        else:
            fix = f"check the name, or: {put} --value IMAGE"
        yield Kind.MISSING, "the parameter does not exist", fix
        return
    holds_image = IMAGE_ID.fullmatch(parameter.value)
    if parameter.data_type != names.IMAGE_DATA_TYPE and (ledger or holds_image):
        problem = f"its data type is {parameter.data_type}, which EC2 does not launch from"
        yield Kind.DATA_TYPE, problem, f"delete it, wait 30 seconds, then: {put} --value IMAGE"
    if not holds_image:  # The value is not shown: it may be a secret.
        problem = "it does not hold an AMI id"
        if not ledger:
            problem += ", and is no channel"
        yield Kind.NOT_AN_IMAGE, problem, "check the name"
        return

    if not ledger:
        yield from _image_without_channel(world, parameter)
        problem = "no AmiChannel owns it, so nothing updates, heals or rolls it back"
        fix = "check the name, or deploy an AmiChannel with it and adopt_existing=True"
        yield Kind.NO_CHANNEL, problem, fix
        return
    if not tagged:
        fix = f"aws ssm add-tags-to-resource --resource-type Parameter --resource-id {name} {tag}"
        yield Kind.UNTAGGED, "it has lost the tag that names its ledger", fix
    world = world.with_ledger(ledger)
    try:
        state = world.ledger.channel(name)
    except NotFound:
        state = None
    if state is None:
        fix = "deploy an AmiChannel with this parameter_name and adopt_existing=True"
        yield Kind.NO_LEDGER, f"its ledger {ledger} has no record of it", fix
        yield from _image_without_channel(world, parameter)
        return
    if state.removed:
        fix = (
            "deploy an AmiChannel with this parameter_name and adopt_existing=True, or once "
            f"nothing launches from it: aws ssm delete-parameter --name {name}"
        )
        yield Kind.NO_CHANNEL, troubles.REMOVED, fix
        yield from _image_without_channel(world, parameter)
        return
    yield from _image(world, state, parameter)
    yield from _schedules(world, state, parameter)
    yield from _surroundings(world, state, parameter)


def _image_without_channel(world: OperatorPorts, parameter: Parameter) -> Found:
    image = world.images.describe([parameter.value]).get(parameter.value)
    if image is None or image.state != "available":
        fix = "write an image that launches to it"
        yield Kind.UNLAUNCHABLE, f"{parameter.value} cannot be launched", fix


def _image(world: OperatorPorts, state: ChannelState, parameter: Parameter) -> Found:
    id = parameter.value
    image = world.images.describe([id]).get(id)
    rollback = f"freshfleet rollback {state.name} {id}"
    leave = f"{rollback}, or with no earlier image, promote one with --force"
    if why := why_unlaunchable(image, state.spec.requirements):
        fix = f"freshfleet check {state.name} says why it has not healed"
        yield Kind.UNLAUNCHABLE, f"{id} {why}", fix
    elif id in state.barred:
        yield Kind.QUARANTINED, f"{id} is quarantined, and new hosts still launch from it", leave
    elif state.spec.gated and id in state.releases.withdrawn:
        yield Kind.WITHDRAWN, f"its source has rolled back, quarantined or denied {id}", leave
    elif image and (why := why_bad(state, image, state.spec.enforced_policy)):
        yield Kind.WITHDRAWN, f"{id} {why}", f"freshfleet check {state.name} says why it stays"


def _schedules(world: OperatorPorts, state: ChannelState, parameter: Parameter) -> Found:
    name = state.name
    spec = state.spec

    def silent(what: str, last: datetime | None, limit: timedelta = SILENCE) -> Found:
        if world.clock.now() - (last or parameter.modified) > limit:
            since = f"since {minute(last)}" if last else "yet"
            fix = "check that its EventBridge rule is enabled, then read its function's log"
            yield Kind.DEAD_SCHEDULE, f"{what} has not finished a run {since}", fix

    if spec.watched:
        beat = world.ledger.get(Heartbeat, names.WATCHER_HEARTBEAT)
        yield from silent("the watcher", beat.time if beat else None)
    if spec.policy and (beat := world.ledger.heartbeat(name)):
        yield from silent("the updater", beat.time, timedelta(seconds=spec.silence_seconds))
    if promotion := world.ledger.get(PromotionState, promotion_key(name)):
        yield from silent("the promotion", promotion.report.time if promotion.report else None)
    elif spec.gated:
        yield Kind.NO_PROMOTION, "nothing promotes images to it", "add an AmiPromotion"
    broken: list[Unreadable] = []
    for rollout in rollouts(world, name, broken):
        what = f"the rollout of {rollout.spec.group}"
        yield from silent(what, rollout.report.time if rollout.report else None)
        if rollout.halt:
            fix = f"mend it, then: freshfleet resume {name}"
            if retry_at := rollout.halt.retry_at:
                fix += f". It also tries again by itself at {minute(retry_at)}"
            yield Kind.HALTED, f"{what} {rollout.obstacle}", fix
        elif rollout.obstacle:
            yield Kind.BLOCKED, f"{what} {rollout.obstacle}", "mend that, and it goes on by itself"
        if hold := rollout.pause:
            problem = f"{what} was paused by {hold.actor} at {minute(hold.time)}: {hold.reason}"
            yield Kind.PAUSED, problem, f"freshfleet resume {name}"
    yield from map(_unreadable, broken)


def _ages(world: OperatorPorts, state: ChannelState, hosts: list[Instance]) -> Found:
    name = state.name
    record = world.ledger.get(AgeState, age_key(name)) or AgeState(name)
    images = world.images.describe(filter(None, {state.image, *(host.image for host in hosts)}))
    for old in read_ages(world, state, hosts, images, record.created).old:
        if old.breached:
            problem = f"{old.image} passed its max_image_age at {minute(old.deadline)}"
            yield Kind.TOO_OLD, problem, f"freshfleet status {name} says what holds it up"


def _surroundings(world: OperatorPorts, state: ChannelState, parameter: Parameter) -> Found:
    """Checks the channel's build, hosts and runners."""
    name = state.name
    not_read: list[str] = []
    read_builds = partial(troubles.failed_builds, world, {name: state.spec.source})
    failed_builds = troubles.attempt("the build", read_builds, not_read) or {}
    for build in failed_builds.values():
        problem = f"its build {build.build} failed in {build.phase}: {build.error}"
        yield Kind.BUILD_FAILED, problem, f"read {build.log}, then: freshfleet build {build.build}"
    listed = troubles.attempt("the hosts", lambda: list(world.inventory.hosts([name])), not_read)
    hosts = [host for _, host in listed or ()]
    records = rollouts(world, name, [])
    found = troubles.around(world, name, hosts, records)
    for watch in found.watches:
        if obstacle := troubles.obstacle_of(watch):
            kind = Kind.HALTED if watch.halt else Kind.BLOCKED
            yield kind, obstacle, "mend that, and it goes on by itself"
    by_problem = defaultdict(list)
    for id, problem in found.unhealthy_hosts.items():
        by_problem[problem].append(id)
    for problem, ids in by_problem.items():
        fix = f"read its boot log: aws ec2 get-console-output --latest --instance-id {ids[0]}"
        subject = ids[0] if len(ids) == 1 else f"each of {', '.join(ids)}"
        yield Kind.UNHEALTHY_HOSTS, f"{subject} {problem}", fix
    for scope, why in found.unlisted_scopes.items():
        yield Kind.UNLISTED_SCOPE, f"the runners of {scope} cannot be listed: {why}", UNLISTED_FIX
    # A runner keeps its image for the one job that it lives for.
    stale = [h.id for h in hosts if h.image != parameter.value and names.TAG_RUNNERS not in h.tags]
    if stale:
        problem = f"{counted(len(stale), 'host')} on another image: {', '.join(sorted(stale))}"
        fix = f"freshfleet status {name} shows its rollout" if records else "add a FleetRollout"
        yield Kind.STALE_HOSTS, f"it has {problem}", fix
    if state.spec.max_age:
        yield from _ages(world, state, hosts)
    for problem in (*not_read, *found.not_read):
        yield Kind.NOT_READ, f"could not read {problem}", "see the grants in docs/operating.md"
