"""The wait for hosts to follow their channel."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from freshfleet_runtime.channel.history import load
from freshfleet_runtime.rollout.listing import rollouts
from freshfleet_runtime.rollout.records import RolloutReason as Reason
from freshfleet_runtime.rollout.records import RolloutState
from freshfleet_runtime.shared.errors import Unreadable
from freshfleet_runtime.shared.reports import Report, counted
from freshfleet_runtime.world import AwsWorld

from .exits import Exit
from .terminal import Answer, Terminal

POLL_SECONDS = 10
DONE = {Reason.CURRENT, Reason.EMPTY}
WAITS_FOR_A_PERSON = {Reason.PAUSED, Reason.PINNED, Reason.FROZEN, Reason.DRY_RUN, Reason.HEALED}


@dataclass(frozen=True)
class _Finished:
    detail: str
    code: Exit = Exit.OK


@dataclass(frozen=True)
class _Waiting:
    progress: str
    on_timeout: str


class Waiter:
    """With no `minutes`, it does not wait."""

    def __init__(self, terminal: Terminal, world: AwsWorld, minutes: float | None) -> None:
        self._terminal = terminal
        self._world = world
        self._last_progress = ""
        self._deadline = None if minutes is None else world.clock.now() + timedelta(minutes=minutes)

    def sleep(self, progress: str) -> bool:
        """Shows the progress and sleeps until the next poll. Returns False once the time is up."""
        assert self._deadline
        now = self._world.clock.now()
        if progress != self._last_progress:
            self._terminal.progress.print(f"{now:%H:%M:%S} {progress}")
            self._last_progress = progress
        with self._terminal.waiting("Waiting. Ctrl-C stops the wait, and nothing else."):
            seconds_left = (self._deadline - now).total_seconds()
            self._world.clock.sleep(max(0, min(POLL_SECONDS, seconds_left)))
        return now < self._deadline

    def hosts(self, name: str, image: str, text: str, *, bad: str | None = None) -> Answer:
        """With `bad`, it succeeds only when EC2 lists no running host on that image."""
        result = self._poll(name, image, bad) if self._deadline else _Finished("")
        detail = f"{text} {result.detail}".strip()
        return Answer({"channel": name, "image": image, "detail": detail}, detail, result.code)

    def _poll(self, name: str, image: str, bad: str | None) -> _Finished:
        since = self._world.clock.now()
        while True:
            result = self._check(name, image, bad, since)
            if isinstance(result, _Finished):
                return result
            if not self.sleep(result.progress):
                return _Finished(result.on_timeout, Exit.TIMED_OUT)

    def _check(
        self, name: str, image: str, bad: str | None, since: datetime
    ) -> _Finished | _Waiting:
        unreadable: list[Unreadable] = []
        records = rollouts(self._world, name, unreadable)
        state = load(self._world, name)
        bad_hosts = self._count_hosts(name, state.with_twins([bad])) if bad else 0
        still = f"{counted(bad_hosts, 'host')} still on {bad}." if bad_hosts else ""
        if unreadable:
            return _Finished(f"{unreadable[0]} {still}", Exit.UNHEALTHY)
        if not records and bad_hosts:
            return _Finished(f"{still} It has no FleetRollout to replace them.", Exit.UNHEALTHY)
        if not records:
            return _Finished("It has no FleetRollout, so running hosts keep their image.")
        if state.image != image:
            return _Finished(f"It has since moved to {state.image}.", Exit.UNHEALTHY)

        reports = _reports_since(since, records)
        summary = "; ".join(f"{group}: {r.reason}, {r.detail}" for group, r in reports.items())
        reasons = {report.reason for report in reports.values()}
        if Reason.HALTED in reasons:
            return _Finished(f"{summary}. {still}", Exit.UNHEALTHY)
        all_reported = len(reports) == len(records)
        still_working = reasons - DONE - WAITS_FOR_A_PERSON
        if still_working or not all_reported:
            return _Waiting(
                progress=summary or "waiting for the rollout's next run",
                on_timeout=f"Timed out: {summary or 'the rollout has not run'}. {still}",
            )
        if bad and not bad_hosts:
            return _Finished(f"No host runs {bad}.")
        if reasons & WAITS_FOR_A_PERSON:
            return _Finished(f"{summary}. {still}", Exit.HELD)
        if bad_hosts:
            draining = f"{still} They are draining, or in a group that has no FleetRollout."
            return _Waiting(progress=draining, on_timeout=draining)
        return _Finished(f"Every host runs {image}.")

    def _count_hosts(self, name: str, images: set[str]) -> int:
        hosts = self._world.inventory.hosts([name])
        return sum(1 for _, host in hosts if host.image in images)


def _reports_since(since: datetime, records: Sequence[RolloutState]) -> dict[str, Report]:
    """Each group's report. An older one is left out, since it may be about the previous image."""
    reports = {}
    for record in records:
        if record.pause:  # A pause takes effect before any pass reports it.
            reports[record.spec.group] = Report(since, Reason.PAUSED, f"by {record.pause.actor}")
        elif record.report and record.report.time > since:
            reports[record.spec.group] = record.report
    return reports
