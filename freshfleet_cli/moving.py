"""The commands that move a channel or its hosts, and the wait for hosts to follow."""

from datetime import timedelta

from freshfleet_runtime.core.codec import decode
from freshfleet_runtime.core.errors import Refused
from freshfleet_runtime.core.ports import World
from freshfleet_runtime.services import operations, promotion_pass
from freshfleet_runtime.services.channel_pass import Outcome
from freshfleet_runtime.services.read_only import read_only
from freshfleet_runtime.services.record import announce, load, settle
from freshfleet_runtime.services.rollback import plan, roll_back, rollouts

from . import views
from .exits import Exit
from .terminal import Answer, Terminal

POLL_SECONDS = 10


def promote(terminal: Terminal, name: str, image: str | None, minutes: float | None) -> Answer:
    world = terminal.at(name)
    function = promotion_pass.load(world, name).spec.function
    terminal.confirm(f"Move {name} to {image or 'the newest image'}, if it has passed the gates?")
    waiter, before = _Waiter(terminal, world, minutes), settle(read_only(world), name).image
    while True:
        outcome = decode(Outcome, world.functions.call(function, {"image": image}))
        # The schedule may have been the one to move it.
        if outcome.image and (outcome.image == image if image else outcome.image != before):
            return waiter.hosts(name, outcome.image, f"{name} holds {outcome.image}.")
        if outcome.reason == "current" and image:
            raise Refused(
                f"{image} is no candidate for {name}: the source never held it or rolled it back, "
                "or it is older than the channel's image"
            )
        if outcome.reason == "current":
            return waiter.hosts(name, str(before), f"{name} holds {before}: {outcome.detail}.")
        final = all(c.held.keys() & {"failed", "unusable", "pinned"} for c in outcome.candidates)
        if minutes is None or (final and outcome.reason == "held"):
            return Answer(outcome, views.preview(outcome), Exit.HELD)
        if not waiter.pause(outcome.detail):
            return Answer(outcome, views.preview(outcome), Exit.TIMED_OUT)


def override(terminal: Terminal, name: str, image: str, why: str, minutes: float | None) -> Answer:
    world = terminal.at(name)
    terminal.confirm(f"Move {name} to {image}, past any gates?")
    operations.put_image(world, name, image, terminal.actor, why)
    _announce(world, name)
    return _Waiter(terminal, world, minutes).hosts(name, image, f"{name} holds {image}.")


def rollback(
    terminal: Terminal, name: str, bad: str | None, to: str | None, why: str, minutes: float | None
) -> Answer:
    world = terminal.at(name)
    bad, target = plan(world, name, bad, to)
    terminal.confirm(f"Quarantine {bad}, and have {name} hold {target}?")
    image = str(roll_back(world, name, [bad], terminal.actor, why, prefer=target).image)
    _announce(world, name)
    text = f"{name} holds {image}, and {bad} is quarantined."
    return _Waiter(terminal, world, minutes).hosts(name, image, text)


def resume(terminal: Terminal, name: str, minutes: float | None) -> Answer:
    world = terminal.at(name)
    terminal.confirm(f"Let the halted rollouts of {name} replace hosts again?")
    groups = operations.resume(world, name)
    text = f"Resumed {', '.join(groups)}." if groups else f"No rollout of {name} is halted."
    return _Waiter(terminal, world, minutes).hosts(name, str(load(world, name).image), text)


def _announce(world: World, name: str) -> None:
    state = load(world, name)
    if not state.spec.watched:  # Otherwise the watcher does, and counts the move too.
        announce(world, state)


class _Waiter:
    def __init__(self, terminal: Terminal, world: World, minutes: float | None) -> None:
        self._console, self._world, self._said = terminal.progress, world, ""
        self._deadline = None if minutes is None else world.clock.now() + timedelta(minutes=minutes)

    def pause(self, progress: str) -> bool:
        """False once the time is up."""
        assert self._deadline
        now = self._world.clock.now()
        if progress != self._said:
            self._console.print(f"{now:%H:%M:%S} {progress}", soft_wrap=True)
            self._said = progress
        with self._console.status("Waiting. Ctrl-C stops the wait, and nothing else."):
            self._world.clock.sleep(
                max(0, min(POLL_SECONDS, (self._deadline - now).total_seconds()))
            )
        return now < self._deadline

    def hosts(self, name: str, image: str, text: str) -> Answer:
        def answer(more: str = "", code: Exit = Exit.OK) -> Answer:
            detail = f"{text} {more}".strip()
            return Answer({"channel": name, "image": image, "detail": detail}, detail, code)

        since = self._world.clock.now()
        while self._deadline:
            records = rollouts(self._world, name)
            if not records:
                return answer("It has no FleetRollout, so running hosts keep their image.")
            if (now_holds := load(self._world, name).image) != image:
                return answer(f"It has since moved to {now_holds}.", Exit.UNHEALTHY)
            # An older report may be of the image before.
            reports = {
                r.spec.group: r.report for r in records if r.report and r.report.time > since
            }
            lines = "; ".join(f"{group}: {r.reason}, {r.detail}" for group, r in reports.items())
            reasons = {report.reason for report in reports.values()}
            if "halted" in reasons:
                return answer(lines, Exit.UNHEALTHY)
            if len(reports) == len(records) and reasons <= {"current", "empty"}:
                return answer(f"Every host runs {image}.")
            if not self.pause(lines or "waiting for the rollout's next pass"):
                return answer("Its hosts are still being replaced.", Exit.TIMED_OUT)
        return answer()
