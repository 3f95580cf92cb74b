"""Results as a person reads them."""

import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.segment import Segment
from rich.table import Table
from rich.text import Text

from freshfleet_runtime.channel.decisions import HOLD_REASONS, Candidate, Outcome, Reason
from freshfleet_runtime.channel.records import Move
from freshfleet_runtime.operations.doctor import Finding
from freshfleet_runtime.operations.status import ChannelStatus
from freshfleet_runtime.promotion.diff import ImageDiff, ImageFacts, tally
from freshfleet_runtime.rollout.records import RolloutReason
from freshfleet_runtime.shared.reports import Report, counted, minute, some

from .console import one_line

MAX_HOSTS_SHOWN = 20
MIN_WIDTH_BESIDE_LABEL = 30
_AT_REST = (RolloutReason.CURRENT, RolloutReason.EMPTY, RolloutReason.WATCHING)
_LINK = re.compile(r"(https://\S+)")
_AWS_COMMAND = re.compile(r"\baws (ssm|ec2) .*")


@dataclass(frozen=True)
class Item:
    """A label, and text that wraps beside it. A rich table is too slow for 50,000 lines."""

    label: str
    text: str
    hang: int = 0
    """How much further than the first line the later lines are indented."""
    style: str | None = None

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        text = one_line(self.text)
        indent = len(self.label)
        yield Segment(self.label, console.get_style(self.style) if self.style else None)
        if not console.soft_wrap and indent + cell_len(text) > options.max_width:
            if options.max_width - indent < MIN_WIDTH_BESIDE_LABEL:
                indent = 6
                yield Segment("\n" + " " * indent)
            width = options.max_width - indent - self.hang
            text = f"\n{' ' * (indent + self.hang)}".join(_wrapped(text, width, console))
        yield Segment(f"{text}\n")


def _wrapped(text: str, width: int, console: Console) -> Iterator[str]:
    """A link stays whole, on a line of its own, so that it can be opened."""
    for part in _LINK.split(text):
        if _LINK.fullmatch(part):
            yield part
            continue
        for line in Text(part.strip()).wrap(console, width):
            if line.plain.strip():
                yield line.plain.rstrip()


def channels(found: Sequence[ChannelStatus], now: datetime) -> RenderableType:
    if not found:
        return "There is no channel in this account and Region."
    return Group(*(line for one in found for line in _listed(one, now)))


def _listed(one: ChannelStatus, now: datetime) -> Iterator[RenderableType]:
    """A table would break, at 80 columns, the names and ids that people copy from here."""
    current = one.hosts.get(one.image or "", 0)
    hosts = sum(one.hosts.values())
    age = f", {_age(one.image_created, now)} old" if one.image_created else ""
    state = _state(one)
    if one.freeze and state.plain != one.freeze.summary:
        state.append(f"; {one.freeze.summary}")
    yield Item("", one.channel)
    yield Item("  Image  ", f"{one.image}{age}, on {current} of {counted(hosts, 'host')}")
    yield Item("  State  ", state.plain, style=str(state.style) or None)
    for old in one.old_images or ():
        yield Item("  Old    ", old.summary)
    for group, report in {**one.host_watches, **one.rollouts}.items():
        if report.reason not in _AT_REST:
            yield Item("  Group  ", f"{group}: {report.reason}")
    for problem in one.not_read:
        yield Item("  Unread ", problem)
    if one.stale_hosts:
        yield Item("  Stale  ", some(list(one.stale_hosts), MAX_HOSTS_SHOWN))


def _state(one: ChannelStatus) -> Text:
    if one.problem:
        return Text(one.problem, "red")
    if one.failed_build:
        return Text(f"its build failed: {one.failed_build.error}", "red")
    if one.pin:
        return Text(f"pinned: {one.pin.reason}", "yellow")
    if one.freeze:
        return Text(one.freeze.summary, "yellow")
    if one.old_images:
        return Text("is near its max_image_age", "yellow")
    if one.candidates:
        return Text(_held(one.candidates[0]), "yellow")
    if one.last_pass and one.last_pass.reason in (Reason.SOAKING, Reason.COPYING):
        return Text(one.last_pass.detail)
    return Text("has stale hosts", "yellow") if one.stale_hosts else Text("ok", "green")


def channel(one: ChannelStatus, now: datetime) -> RenderableType:
    items: list[Item] = []

    def rows(label: str, *lines: str | None, style: str = "bold") -> None:
        """Leaves out empty lines, and puts the label beside the first."""
        for line in filter(None, lines):
            items.append(Item(f"{label:13}", line, style=style))
            label = ""

    about = f" ({one.image_name}, {_age(one.image_created, now)} old)" if one.image_name else ""
    scopes = one.unlisted_scopes or {}
    unlisted = [f"{scope} cannot be listed: {why}" for scope, why in scopes.items()]
    rows("Channel", one.channel)
    rows("Image", f"{one.image}{about}")
    rows("Problem", one.problem, style="bold red")
    rows("Old", *(old.summary for old in one.old_images or ()))
    rows("Source", one.source)
    rows("Hosts", *_hosts(one.hosts))
    rows("Stale", *_each(one.stale_hosts, "runs "))
    rows("Unhealthy", *_each(one.unhealthy_hosts or {}))
    rows("Build", one.failed_build.summary if one.failed_build else None, style="bold red")
    rows("Runners", *unlisted, style="bold red")
    rows("Pinned", f"by {one.pin.actor}: {one.pin.reason}" if one.pin else None)
    rows("Frozen", one.freeze.summary.removeprefix("frozen ") if one.freeze else None)
    rows("Will freeze", *map(str, one.coming_freezes or ()))
    if one.last_pass and one.last_pass_of:
        rows(one.last_pass_of.capitalize(), _report(one.last_pass, now))
    rows("Held", *map(_held, one.candidates))
    quarantined = []
    for image, hold in one.quarantine.items():
        provisional = " (provisional)" if hold.provisional_until else ""
        quarantined.append(f"{image}{provisional}: {hold.reason}")
    rows("Quarantined", *quarantined)
    rows("Rollout", *(f"{group}: {_report(r, now)}" for group, r in one.rollouts.items()))
    for group, runs in (one.hooks or {}).items():
        rows("Hook", *(f"{group}: {run.summary}" for run in runs))
    rows("Host watch", *(f"{group}: {_report(r, now)}" for group, r in one.host_watches.items()))
    rows("Not read", *one.not_read)
    return Group(*items)


def _each(hosts: Mapping[str, str], verb: str = "") -> list[str]:
    lines = [f"{id} {verb}{hosts[id]}" for id in list(hosts)[:MAX_HOSTS_SHOWN]]
    more = len(hosts) - len(lines)
    return [*lines, f"and {more:,} more, which --json lists"] if more else lines


def diff(found: ImageDiff) -> RenderableType:
    table = Table("", "From", "To", box=None, pad_edge=False)
    for column in table.columns:
        column.overflow = "fold"
    old, new = _facts(found.old), _facts(found.new)
    for label in old:
        style = "yellow" if old[label] != new[label] else ""
        table.add_row(Text(label, "bold"), old[label], Text(new[label], style))
    lines: list[RenderableType] = []
    lists = {"Added": found.added, "Fixed": found.fixed, "Blocking": found.blocking}
    for label, severities in lists.items():
        if severities:
            each = ", ".join(f"{id} ({severity})" for id, severity in severities.items())
            lines.append(Item(f"{label:10}", f"{tally(severities)}: {each}"))
    lines += [Item("Accepted  ", text) for text in found.accepted or ()]
    if lines:
        lines.append("")
    return Group(table, "", *lines, Item("", found.summary))


def _facts(image: ImageFacts) -> dict[str, str]:
    scan = f"{image.findings} at {minute(image.scanned)}" if image.scanned else "unknown"
    return {
        "Image": image.id,
        "Name": image.name or "gone",
        "Age": "" if image.age_days is None else counted(image.age_days, "day"),
        "Architecture": image.architecture or "",
        "Volumes": image.volumes,
        "Boot mode": image.boot_mode or "",
        "Findings": scan,
    }


def history(moves: Sequence[Move]) -> RenderableType:
    items = []
    for move in moves:
        kind = f"{move.kind}, ungated" if move.ungated else move.kind
        items.append(Item(f"{move.sequence:>3}  ", f"{minute(move.time)}, {move.image}, {kind}"))
        items += [Item("     ", move.reason), Item("     ", f"by {move.actor}")]
    return Group(*items)


def preview(outcome: Outcome) -> str:
    if outcome.would_move_to:
        action = f"would move from {outcome.image} to {outcome.would_move_to}"
    else:
        action = f"stays on {outcome.image}"
    why = "held" if outcome.reason == Reason.HELD else outcome.detail
    lines = [f"{outcome.channel} {action}: {why}"]
    lines += [f"  {_held(candidate)}" for candidate in outcome.candidates]
    if newest := outcome.newest_waiting:
        lines.append(
            f"  The newest image that waits for min_age, {newest.id} ({newest.name}), "
            f"is {newest.age_days:.1f} days old."
        )
    return "\n".join(lines)


def findings(found: Sequence[Finding], examined: int) -> RenderableType:
    if not found:
        return f"Nothing is wrong with {counted(examined, 'channel')}."
    return Group(*(_Advice(one) for one in found))


@dataclass(frozen=True)
class _Advice:
    finding: Finding

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        one = self.finding
        problem = f"warning: {one.problem}" if one.warning else one.problem
        yield Item("", f"{one.channel}: {problem}", hang=2)
        command = _AWS_COMMAND.search(one.fix)
        if console.soft_wrap or not command:
            yield Item("  Fix: ", one.fix)
            return
        # Backslashes continue a command's lines, so that it can still be pasted into a shell.
        yield Item("  Fix: ", one.fix[: command.start()])
        indent = " " * len("  Fix: ")
        width = options.max_width - len(indent) - len(" \\")
        lines = textwrap.wrap(command[0], width, break_long_words=False, break_on_hyphens=False)
        yield Segment(indent + f" \\\n{indent}".join(lines) + "\n")


def _hosts(hosts: Mapping[str, int]) -> list[str]:
    return [f"{count} on {image}" for image, count in sorted(hosts.items())] or ["none"]


def _held(candidate: Candidate) -> str:
    return f"{candidate.image} {'; '.join(candidate.held.values())}"


def _report(report: Report, now: datetime) -> str:
    text = str(report.reason)
    if report.reason in HOLD_REASONS and report.detail.startswith(text):
        text = report.detail
    elif report.detail and report.reason != Reason.HELD:  # Held candidates have rows of their own.
        text += f", {report.detail}"
    return f"{text} ({_age(report.time, now)} ago)"


def _age(since: datetime | None, now: datetime) -> str:
    if since is None:
        return ""
    minutes = max(0, int((now - since).total_seconds() // 60))
    if minutes < 120:
        return f"{minutes} min"
    hours = minutes // 60
    return f"{hours} hours" if hours < 48 else f"{hours // 24} days"
