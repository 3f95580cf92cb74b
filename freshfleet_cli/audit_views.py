"""An audit as a person reads it in a terminal. The breaches come last, where the eye lands."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from freshfleet_runtime.audit.records import Arrival, AuditReport, Breach, Fleet, Outcome, Unseen
from freshfleet_runtime.shared.reports import counted, minute, some

from .views import Item

NAMED_HOSTS = 10
_OUTCOMES = {
    Outcome.UNFINISHED: "had not reached the last host",
    Outcome.WITHDRAWN: "left before it reached the last host",
    Outcome.NOT_SEEN: "has no known result, because of a gap in the records",
}


@dataclass(frozen=True)
class Listing:
    report: AuditReport
    brief: bool = False
    """Whether to show only what was not seen, and the totals."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        if not self.brief:
            for fleet in self.report.fleets:
                yield from _fleet(fleet)
            if self.report.breaches:
                yield Text("Breaches", "bold red")
            for breach in self.report.breaches:
                yield from _breach(breach)
        if self.report.not_seen:
            yield Text("Not seen", "bold red")
            yield from (Item("  ", unseen(part), hang=2) for part in self.report.not_seen)
            yield ""
        yield Item("", summary(self.report))


def between(start: datetime, end: datetime) -> str:
    return f"from {minute(start).removesuffix(' UTC')} to {minute(end)}"


def summary(report: AuditReport) -> str:
    period = between(report.start, report.end)
    total = sum(fleet.hosts for fleet in report.fleets)
    if report.not_seen and not total:
        return f"No host was seen {period}, so nothing is known."
    hosts = f"{counted(total, 'host')} of {counted(len(report.fleets), 'group')}"
    too_old = f"ran an image older than {counted(report.max_age_days, 'day')} {period}"
    if report.breaches:
        late = {stay.host for breach in report.breaches for stay in breach.hosts}
        text = f"{len(late):,} of the {hosts} {too_old}."
        return (
            f"{text} There may be more, since some parts were not seen."
            if report.not_seen
            else text
        )
    if report.not_seen:
        rest = f"In the rest, none of the {hosts} {too_old}."
        return f"Not proved, since some parts were not seen. {rest}"
    return f"None of the {hosts} {too_old}."


def unseen(part: Unseen) -> str:
    where = " ".join(filter(None, (part.account, part.region, part.group))) or "Everything"
    # People paste this end into --from, so it must not be shown earlier than it is.
    end = part.end.replace(second=0, microsecond=0)
    if end < part.end:
        end += timedelta(minutes=1)
    return f"{where}, {between(part.start, end)}: {part.why}"


def progress(arrival: Arrival) -> str:
    if arrival.last_host is None:
        return _OUTCOMES[arrival.outcome]
    return f"took {arrival.days:.1f} days to reach the last host, at {minute(arrival.last_host)}"


def age(breach: Breach) -> str:
    return f"{breach.age_days:.1f}" if breach.released else f"at least {breach.age_days:.1f}"


def _fleet(fleet: Fleet) -> Iterator[Item | Text | str]:
    channel = f", on {fleet.channel}" if fleet.channel else ""
    hosts = counted(fleet.hosts, "host")
    yield Text(f"{fleet.account} {fleet.region} {fleet.group}{channel}: {hosts}", "bold")
    for arrival in fleet.images:
        created = f"(created {arrival.released:%Y-%m-%d})"
        yield Item(f"  {arrival.image} ", f"{created} {progress(arrival)}")
    yield ""


def _breach(breach: Breach) -> Iterator[Item | str]:
    hosts = list(dict.fromkeys(stay.host for stay in breach.hosts))
    image = f"{breach.image} ({breach.image_name})" if breach.image_name else breach.image
    still = ", and still does" if breach.ongoing else ""
    text = (
        f"{breach.account} {breach.region} {breach.group} ran {image} while it was too old, "
        f"{between(breach.start, breach.end)}{still}. By then it was {age(breach)} days old."
    )
    yield Item("  ", text, hang=2)
    yield Item("    ", f"{counted(len(hosts), 'host')}: {some(hosts, NAMED_HOSTS)}", hang=2)
    for cause in breach.causes:
        yield Item("    ", f"Cause {between(cause.start, cause.end)}: {cause.detail}", hang=2)
    yield ""
