"""The commands that record a decision, for later passes to act on."""

from freshfleet_runtime.channel import holds
from freshfleet_runtime.channel.history import load, settle
from freshfleet_runtime.operations import commands as operations_commands
from freshfleet_runtime.operations import named_images
from freshfleet_runtime.promotion.gates import Verdict
from freshfleet_runtime.promotion.spec import APPROVAL
from freshfleet_runtime.rollout import commands as rollout_commands
from freshfleet_runtime.shared.errors import Refused

from .terminal import Answer, Terminal


def _done(channel: str, text: str, **more: object) -> Answer:
    return Answer({"channel": channel, **more, "detail": text}, text)


def approve(terminal: Terminal, name: str, image: str, passed: bool, reason: str) -> Answer:
    world = terminal.world_of(name)
    if passed:
        named_images.check_approvable(world, name, image)
    else:
        named_images.check_image(world, load(world, name), image)
    terminal.confirm(f"{'Approve' if passed else 'Reject'} {image} for {name}?")
    return attest(terminal, name, image, APPROVAL, passed, reason)


def attest(terminal: Terminal, name: str, image: str, check: str, passed: bool, why: str) -> Answer:
    world = terminal.world_of(name)
    named_images.check_attestable(world, name, image)
    verdict = Verdict(image, passed, terminal.actor, why, world.clock.now())
    candidates = operations_commands.give_verdict(world, name, check, verdict)
    text = f"Recorded that {image} {'passed' if passed else 'failed'} {check} for {name}."
    if image in candidates:
        text += " The next run acts on it."
    elif image == load(world, name).image:
        text += " The channel already holds it."
        if not passed:
            text += f" To leave it, run: freshfleet rollback {name} {image}"
    else:
        others = ", ".join(candidates) or "none"
        text += f" It was not a candidate at the last run. The candidates were: {others}."
    return _done(name, text, image=image, check=check, passed=passed)


def pause(terminal: Terminal, name: str, reason: str) -> Answer:
    world = terminal.world_of(name)
    operations_commands.check_rollouts_reachable(world, name)
    terminal.confirm(f"Pause the rollouts of {name}? They will not roll back until resumed.")
    groups = rollout_commands.pause(world, name, terminal.actor, reason)
    if not groups:
        raise Refused(f"{name} has no FleetRollout. To stop the channel itself, pin it.")
    text = (
        f"Paused the rollout of {', '.join(groups)}. Within a minute it removes its extra hosts, "
        "unless it has a ready or a drain hook. "
        f"The channel can still move. To go on, run: freshfleet resume {name}"
    )
    return _done(name, text, groups=tuple(groups))


def pin(terminal: Terminal, name: str, reason: str) -> Answer:
    world = terminal.world_of(name)
    terminal.confirm(
        f"Pin {name}? Its rollouts stop, and it keeps its image even if that is deleted."
    )
    holds.pin(world, name, terminal.actor, reason)
    image = load(world, name).image
    text = f"{name} is pinned to {image}, and any rollout of it stops."
    if operations_commands.is_retained(world, name):
        text = f"{name} is pinned to {image}. Its rollouts do not see that until a stack adopts it."
    return _done(name, text, image=image)


def unpin(terminal: Terminal, name: str) -> Answer:
    world = terminal.world_of(name)
    if hold := load(world, name).pin:
        terminal.confirm(f"Unpin {name}, which {hold.actor} pinned ({hold.reason})?")
        holds.unpin(world, name)
    return _done(name, f"{name} is not pinned.")


def quarantine(terminal: Terminal, name: str, image: str, reason: str) -> Answer:
    world = terminal.world_of(name)
    unmet = named_images.check_image(world, settle(world, name), image)
    about = f" It is {unmet.name}, which the channel has not held lately." if unmet else ""
    terminal.confirm(f"Quarantine {image} on {name}?{about}")
    holds.quarantine(world, name, image, terminal.actor, reason)
    text = f"{image} is quarantined on {name}.{about}"
    state = load(world, name)
    if state.image in state.with_twins([image]):
        text += " The channel still holds it."
        if state.spec.self_heal and not state.pin:
            text += " The watcher leaves it within two minutes, if another image will do."
        text += f" To leave it now, run: freshfleet rollback {name} {state.image}"
    return _done(name, text, image=image)


def release(terminal: Terminal, name: str, image: str) -> Answer:
    world = terminal.world_of(name)
    if image not in load(world, name).barred:
        raise Refused(f"{image} is not quarantined. {named_images.choices(world, name)}")
    terminal.confirm(f"Release {image}? The next run may move {name} to it.")
    holds.release(world, name, image)
    return _done(name, f"{image} is released on {name}.", image=image)
