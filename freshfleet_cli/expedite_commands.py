"""The command for an urgent fix: its plan, the move, and the wait for every fleet."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from typer import Option

from freshfleet_runtime.channel import expediting
from freshfleet_runtime.channel.history import announce, settle
from freshfleet_runtime.channel.read_only import read_only
from freshfleet_runtime.operations.named_images import check_image, choices
from freshfleet_runtime.operations.reach import (
    ChannelProgress,
    Place,
    Stage,
    Stop,
    find_stops,
    progress,
)
from freshfleet_runtime.shared.errors import Refused
from freshfleet_runtime.shared.reports import counted

from .arguments import NO_REASON, Channel, Image, Reason, Timeout, parse_role, region_names
from .exits import Exit
from .terminal import Answer, Terminal
from .waiting import Waiter


@dataclass(frozen=True)
class Result:
    channel: str
    image: str
    detail: str
    channels: tuple[ChannelProgress, ...]
    not_seen: tuple[str, ...]


def expedite(
    terminal: Terminal,
    channel: Channel,
    image: Image,
    reason: Reason = NO_REASON,
    wait: Annotated[
        bool, Option("--wait", help="Show progress until no host runs anything older.")
    ] = False,
    timeout: Timeout = 120,
    regions: Annotated[
        list[str] | None,
        Option(metavar="NAMES", help="Look for later channels there too. With commas, or 'all'."),
    ] = None,
    role: Annotated[
        list[str] | None,
        Option(
            parser=parse_role,
            metavar="ARN",
            help="Look in its account too. It needs grant_view_all. Repeatable.",
        ),
    ] = None,
) -> Answer:
    """Rush an urgent fix to a channel and those after it.

    The fix skips min_age, freezes, soaks, windows, checkpoints and after=. You can name the image
    that dev already has, to hurry it into prod. A rollout skips its waits while any of its hosts
    runs an image older than the fix. With private_copy, the channel takes the source's image at
    once. It switches to your copy when that is ready and no freeze is in force.

    The channel keeps the fix even if the vendor withdraws it. It goes to an older image only if the
    fix is deleted, denied or quarantined, or if you choose one. If dev rolls the fix back, prod
    may follow, unless you ran expedite on prod itself.

    --wait counts every running host whose launch template follows one of the channels, including
    those that are draining or have no rollout. It does not wait for the last bake time.
    """
    other_regions = region_names(regions or [])
    world = terminal.world_of(channel)
    state = settle(read_only(world), channel)
    fix = check_image(world, state, image) or world.images.describe([image]).get(image)
    if fix is None:
        raise Refused(f"{image} can no longer be launched. {choices(world, channel)}")
    expediting.check(world, state, fix)

    not_seen: list[str] = []
    places = _places(terminal, other_regions, role or [], not_seen)
    stops = find_stops(Stop(places[0], channel, world.ledger.name), places, not_seen)
    found = progress(stops, fix)
    skipped = f"the gates of {channel}, and " if state.spec.gated else ""
    terminal.progress.print(
        f"{image} ({fix.name}) skips {skipped}every scheduled wait, including min_age and "
        "freezes. Each new host must still prove healthy. It goes to:"
    )
    terminal.progress.print(_listing(found))
    terminal.progress.print(_limits(places, not_seen))
    terminal.confirm(f"Expedite {image}?")

    state = expediting.expedite(world, channel, fix, terminal.actor, reason)
    if not state.spec.watched:  # The watcher announces a watched channel's moves.
        announce(world, state)

    code, outcome = Exit.OK, "Hosts may still run older images. To follow them, add --wait."
    found = progress(stops, fix)
    if wait:
        waiter = Waiter(terminal, world, timeout)
        while (end := _end_of_wait(found, not_seen)) is None and waiter.sleep(_listing(found)):
            found = progress(stops, fix)
        code, outcome = end or (Exit.TIMED_OUT, "Timed out. The fix is still under way.")
    detail = f"{image} was expedited on {channel}. {outcome}"
    text = f"{_listing(found)}\n{detail} {_limits(places, not_seen)}" if wait else detail
    return Answer(Result(channel, image, detail, tuple(found), tuple(not_seen)), text, code)


def _places(
    terminal: Terminal, regions: Sequence[str], roles: Sequence[str], not_seen: list[str]
) -> list[Place]:
    """The caller's own account and Region come first."""
    own = terminal.actor.split(":")[4]
    places = [Place(terminal.world, own, terminal.region)]
    accounts = {own: None, **{role.split(":")[4]: role for role in roles}}
    for account, role in accounts.items():
        try:
            there = terminal.world.elsewhere(None, role)
            wanted = there.listings.regions() if "all" in regions else regions
        except Exception as error:  # An urgent fix does not wait for a broken role.
            not_seen.append(f"account {account}: {error}")
            continue
        for region in dict.fromkeys([terminal.region, *wanted]):
            if (account, region) != (own, terminal.region):
                places.append(Place(there.elsewhere(region, None), account, region))
    return places


def _end_of_wait(
    found: Sequence[ChannelProgress], not_seen: Sequence[str]
) -> tuple[Exit, str] | None:
    stages = {stage for channel in found for stage in channel.stages}
    older = sum(fleet.older for channel in found for fleet in channel.fleets)
    left = f"An older image still runs on {counted(older, 'host')}."
    if Stage.HALTED in stages:
        return Exit.UNHEALTHY, f"It has stopped, and needs a person. {left}"
    if Stage.UNDER_WAY in stages:
        return None
    if Stage.HELD in stages:
        return Exit.HELD, f"It goes no further until someone acts. {left}"
    if Stage.UNKNOWN in stages or not_seen:
        return Exit.FAILED, "No host that was seen runs anything older, but some were not seen."
    return Exit.OK, "No host runs anything older."


def _listing(found: Sequence[ChannelProgress]) -> str:
    several_places = len({(channel.account, channel.region) for channel in found}) > 1
    lines = []
    for channel in found:
        where = f" ({channel.account}, {channel.region})" if several_places else ""
        holding = f", which holds {channel.image}" if channel.image else ""
        lines.append(f"{channel.channel}{where}{holding}")
        lines += (f"  {hold}" for hold in channel.holds)
        for fleet in channel.fleets:
            detail = f"; {fleet.detail}" if fleet.detail else ""
            hosts = counted(fleet.hosts, "host")
            lines.append(f"  {fleet.group}: {fleet.older:,} of {hosts} on an older image{detail}")
    return "\n".join(lines)


def _limits(places: Sequence[Place], not_seen: Sequence[str]) -> str:
    accounts = ", ".join(dict.fromkeys(place.account for place in places))
    regions = ", ".join(dict.fromkeys(place.region for place in places))
    lines = [
        f"Only {accounts} in {regions} was searched. There may be later channels in other "
        "accounts and Regions, which take the fix too. To see them, give --role and --regions."
    ]
    if not_seen:
        lines.append("There may also be later channels in what could not be read:")
        lines += (f"  {what}" for what in not_seen)
    return "\n".join(lines)
