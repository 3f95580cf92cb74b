"""The commands and their options. The work of each is in one of the `*_commands` modules."""

import re
from importlib import metadata
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from . import (
    audit_commands,
    build_commands,
    diff_commands,
    expedite_commands,
    freeze_commands,
    hold_commands,
    inspect_commands,
    many_channels,
    move_commands,
    runner_commands,
    runner_setup,
    scan_commands,
)
from .arguments import (
    NO_REASON,
    All,
    AnyChannel,
    AnyImage,
    Channel,
    Channels,
    Image,
    Profile,
    Reason,
    Region,
    Runners,
    Timeout,
    Wait,
    parse_days,
    parse_image_id,
)
from .registration import command
from .reporting import Csv, File, Html, Regions, Roles, output_of, scope_of
from .terminal import Answer, Terminal

app = typer.Typer(
    help="Scan any account's images, and see and steer Freshfleet's AMI channels. A channel is "
    "named by its SSM parameter.",
    epilog="Exit codes: 0 done, 1 failed, 2 wrong usage or not confirmed, 3 held or refused by a "
    "rule, 4 something is unhealthy, 5 no such channel, 6 --wait timed out. With --json, a "
    'failure prints {"error": ...}, unless the command line itself is wrong.',
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"freshfleet {metadata.version('freshfleet')}")
        raise typer.Exit


@app.callback()
def _global_options(
    profile: Profile = None,
    region: Region = None,
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print it and exit.")
    ] = False,
) -> None:
    """Only declares the options. Each command reads them from the root context."""


@command(app)
def scan(
    terminal: Terminal,
    file: File = None,
    regions: Regions = None,
    role: Roles = None,
    max_age: Annotated[
        int, Option(parser=parse_days, metavar="DAYS", help="An older image is a finding.")
    ] = 90,
    csv: Csv = False,
    html: Html = False,
) -> Answer:
    """Find dead, old and unsupported images in any account.

    It exits with 4 if there are findings, and otherwise with 1 if something could not be read.

    For --role, that role needs the scan's policy, and you need sts:AssumeRole on it.
    Your own account is always scanned too.
    """
    output = output_of(terminal, file, csv=csv, html=html)
    return scan_commands.scan(terminal, scope_of(terminal, regions, role), max_age, output)


command(app)(audit_commands.audit)


@command(app)
def diff(
    terminal: Terminal,
    old: Annotated[str, Argument(metavar="CHANNEL|IMAGE", show_default=False)],
    new: Annotated[
        str | None,
        Argument(metavar="IMAGE", parser=parse_image_id, help="The channel's next by default."),
    ] = None,
) -> Answer:
    """Show what changes from one image to another.

    It compares names, ages, volumes and boot modes. It compares findings only if Inspector has
    scanned both images. For a channel, grant_view is enough to see the scans that its gate stored.
    """
    if not re.fullmatch(r"ami-[\da-f]+", old.strip().lower()):
        return diff_commands.channel(terminal, terminal.parameter_name(old), new)
    if not new:
        raise typer.BadParameter("give a second image, or name a channel")
    return diff_commands.images(terminal, parse_image_id(old), new)


@command(app)
def status(terminal: Terminal, channel: AnyChannel = None) -> Answer:
    """Show images, hosts, and why a newer image must wait.

    A host is unhealthy if its group says so. It is also unhealthy if it has had time to start, and
    is out of its ECS cluster or fails a rollout's checks. Runners need runners.grant_view too.

    With no CHANNEL, it leaves out hosts' health and runners. It also misses a channel whose
    parameter was deleted, a rollout whose group now launches from something else, and an
    EcsHostWatch that is in neither the channel's stack nor the group's.

    It exits with 4 if the channel's image, a rollout or a host watch has a problem, or if an image
    in use is older than max_image_age.
    """
    return inspect_commands.status(terminal, channel)


@command(app)
def history(
    terminal: Terminal,
    channel: Channel,
    limit: Annotated[int, Option(min=1, help="How many of the latest moves.")] = 20,
) -> Answer:
    """List a channel's moves: when, who and why."""
    return inspect_commands.history(terminal, channel, limit)


@command(app)
def check(terminal: Terminal, channel: Channel) -> Answer:
    """Say whether the channel would move now, and change nothing."""
    return inspect_commands.check(terminal, channel)


@command(app)
def doctor(terminal: Terminal, channel: AnyChannel = None) -> Answer:
    """Find faults, and give a fix for each.

    It looks for a parameter that is no channel, an image that is gone or too old, a corrupt record,
    a function that has stopped, a halt, a pause, unhealthy hosts, a failed build, and runners that
    cannot be listed. Stale hosts, and whatever it may not read, are only warnings.
    """
    return inspect_commands.doctor(terminal, channel)


@command(app, confirms=True)
def promote(
    terminal: Terminal,
    channel: Channel,
    image: AnyImage = None,
    force: Annotated[bool, Option("--force", help="Skip the gates. Works on any channel.")] = False,
    reason: Reason = NO_REASON,
    wait: Wait = False,
    timeout: Timeout = 120,
) -> Answer:
    """Promote an image that has passed the gates, now.

    With --force, the channel takes and keeps even an image that its vendor has withdrawn.
    """
    minutes = timeout if wait else None
    if not force:
        return move_commands.promote(terminal, channel, image, minutes)
    if not image:
        raise typer.BadParameter("--force needs an IMAGE")
    return move_commands.override(terminal, channel, image, reason, minutes)


command(app, confirms=True)(expedite_commands.expedite)


@command(app, confirms=True)
def approve(
    terminal: Terminal,
    channel: Channel,
    image: Image,
    reject: Annotated[bool, Option("--reject", help="Refuse the image.")] = False,
    reason: Reason = NO_REASON,
) -> Answer:
    """Approve one image for promotion."""
    return hold_commands.approve(terminal, channel, image, not reject, reason)


@command(app)
def attest(
    terminal: Terminal,
    channel: Channel,
    image: Image,
    check: Annotated[str, Option(metavar="NAME", help="One of the promotion's attestations.")],
    passed: Annotated[bool, Option("--passed", help="The image passed.")] = False,
    failed: Annotated[bool, Option("--failed", help="The image failed.")] = False,
    reason: Reason = NO_REASON,
    yes: Annotated[bool, Option("--yes", "-y", hidden=True)] = False,
) -> Answer:
    """Record an outside check's result for one image."""
    if passed == failed:
        raise typer.BadParameter("give either --passed or --failed")
    return hold_commands.attest(terminal, channel, image, check, passed, reason)


@command(app, confirms=True)
def rollback(
    terminal: Terminal,
    channel: Channel,
    bad: Annotated[
        str | None,
        Argument(
            metavar="[BAD_IMAGE]",
            parser=parse_image_id,
            help="The current one by default, unless a rollback brought it in the last day.",
        ),
    ] = None,
    to: Annotated[
        str | None,
        Option(metavar="IMAGE", parser=parse_image_id, help="An earlier image of the channel."),
    ] = None,
    reason: Reason = NO_REASON,
    wait: Wait = False,
    timeout: Timeout = 120,
) -> Answer:
    """Quarantine the image and go back to the one before.

    With BAD_IMAGE or --to, it is safe to repeat. With neither, it is refused within a day of a
    rollback, since it would quarantine the image that was just restored.

    --wait succeeds only when no running host has the bad image. That includes hosts that are
    draining, and those of any group whose launch template follows the channel.
    """
    return move_commands.rollback(terminal, channel, bad, to, reason, timeout if wait else None)


@command(app, confirms=True)
def freeze(
    terminal: Terminal,
    until: Annotated[
        str,
        Option(
            metavar="TIME",
            help="ISO 8601, in UTC unless it has an offset, or a duration such as 36h or 5d.",
        ),
    ],
    channels: Channels = None,
    every: All = False,
    reason: Reason = NO_REASON,
) -> Answer:
    """Stop routine moves and replacements for a time.

    A date alone is the start of that day. To shorten a freeze, unfreeze first.

    If it fails for one channel, it still does the others. It exits with that failure's code, or
    with 1 if the failures have different codes. With --json, "channels" has each channel's result
    or "error", and "failed" has the names.
    """
    names = many_channels.chosen(terminal, channels, every)
    return freeze_commands.freeze(terminal, names, until, reason)


@command(app, confirms=True)
def unfreeze(terminal: Terminal, channels: Channels = None, every: All = False) -> Answer:
    """End the freezes that are in force, declared ones too.

    It reports a channel that fails in the same way as freeze does.
    """
    return freeze_commands.unfreeze(terminal, many_channels.chosen(terminal, channels, every))


@command(app, confirms=True)
def pin(terminal: Terminal, channel: Channel, reason: Reason = NO_REASON) -> Answer:
    """Keep the channel on its image, even a deleted or bad one, and stop routine rollouts."""
    return hold_commands.pin(terminal, channel, reason)


@command(app, confirms=True)
def unpin(terminal: Terminal, channel: Channel) -> Answer:
    """Let a pinned channel move again."""
    return hold_commands.unpin(terminal, channel)


@command(app, confirms=True)
def quarantine(
    terminal: Terminal, channel: Channel, image: Image, reason: Reason = NO_REASON
) -> Answer:
    """Take an image out of a channel and those after it, until it is released."""
    return hold_commands.quarantine(terminal, channel, image, reason)


@command(app, confirms=True)
def release(terminal: Terminal, channel: Channel, image: Image) -> Answer:
    """Take an image out of quarantine."""
    return hold_commands.release(terminal, channel, image)


@command(app, confirms=True)
def pause(terminal: Terminal, channel: Channel, reason: Reason = NO_REASON) -> Answer:
    """Stop a channel's rollouts. No old host is terminated."""
    return hold_commands.pause(terminal, channel, reason)


@command(app, confirms=True)
def resume(
    terminal: Terminal, channel: Channel, wait: Wait = False, timeout: Timeout = 120
) -> Answer:
    """Let a channel's paused or halted rollouts go on."""
    return move_commands.resume(terminal, channel, timeout if wait else None)


@command(app, confirms=True)
def build(
    terminal: Terminal,
    name: Annotated[str, Argument(metavar="BUILD", help="Its name, or a channel that it feeds.")],
    follow: Annotated[
        bool, Option("--follow", help="Start none. Show the running build, or else the latest.")
    ] = False,
) -> Answer:
    """Build with Packer now, and show the log."""
    return build_commands.build(terminal, name.strip(), follow)


runners_app = typer.Typer(help="Set up and see GitHub Actions runner pools.", no_args_is_help=True)
app.add_typer(runners_app, name="runners")


@command(runners_app, "setup", confirms=True)
def runners_setup(
    terminal: Terminal,
    name: Runners,
    private_key: Annotated[
        Path | None, Option(exists=True, dir_okay=False, help="The App's .pem file.")
    ] = None,
) -> Answer:
    """Import the App's key, set its webhook, and check it."""
    return runner_setup.setup(terminal, terminal.parameter_name(name), private_key)


@command(runners_app, "status")
def runners_status(terminal: Terminal, name: Runners) -> Answer:
    """Show each pool's waiting jobs, runners and problems."""
    return runner_commands.status(terminal, terminal.parameter_name(name))
