"""Whether a channel moves, and the named reason."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime

from ..shared.codec import Word
from ..shared.images import Image, ImageRequirements, why_unlaunchable
from ..shared.reports import Notice, NoticeKind
from .choice import TOO_YOUNG, Choice


class Reason(Word):
    NEWER = "newer"
    HEALED = "healed"
    WENT_BACK = "went-back"
    CURRENT = "current"
    SOAKING = "soaking"
    NO_CANDIDATE = "no-candidate"
    PINNED = "pinned"
    FROZEN = "frozen"
    BUSY = "busy"
    STUCK = "stuck"
    COPYING = "copying"
    COPIED = "copied"
    PROMOTED = "promoted"
    HELD = "held"


HOLD_REASONS = (Reason.PINNED, Reason.FROZEN)


@dataclass(frozen=True)
class Decision:
    reason: Reason
    detail: str
    target: Image | None = None
    too_large: Image | None = None
    """The newest image, if only the size of a volume keeps the channel from taking it."""
    young: Image | None = None
    """The image that waits for min_age."""
    kept_bad: str | None = None
    """Why the channel stays on an image that its vendor withdrew, if it does."""


def decide_update(choice: Choice, current_created: datetime | None) -> Decision:
    decision = _update(choice, current_created)
    dates = [image.created for image in (choice.ripe, choice.young) if image]
    if current_created:
        dates.append(current_created)
    large = choice.too_large
    if large and all(large.created > date for date in dates):
        return replace(decision, too_large=large)
    return decision


def too_large_notice(channel: str, image: Image, requirements: ImageRequirements) -> Notice:
    summary = (
        f"{channel} cannot take {image.id} ({image.name}), which "
        f"{why_unlaunchable(image, requirements)}. It gets no newer image until that is deployed."
    )
    return Notice(channel, NoticeKind.IMAGE_TOO_LARGE, image.id, summary)


def _update(choice: Choice, current_created: datetime | None) -> Decision:
    def newer(image: Image) -> bool:
        return current_created is None or image.created > current_created

    if choice.ripe and newer(choice.ripe):
        detail = f"{choice.ripe.name} is the newest eligible image"
        return Decision(Reason.NEWER, detail, choice.ripe)
    # After an urgent fix, the first image to reach min_age may be the channel's own.
    for young in (choice.young, choice.newest_young):
        if young and newer(young):
            return Decision(Reason.SOAKING, f"{young.id} is younger than min_age", young=young)
    if choice.ripe or choice.young:
        # No young image is newer than the channel's, so none of them is waiting.
        rejected = choice.rejected.copy()
        del rejected[TOO_YOUNG]
        others = f" ({replace(choice, rejected=rejected).rejections()})" if rejected else ""
        return Decision(Reason.CURRENT, f"no newer image is eligible{others}")
    detail = f"the source offers no usable image: {choice.rejections()}"
    return Decision(Reason.NO_CANDIDATE, detail)


def decide_leave(choice: Choice, problem: str, reason: Reason) -> Decision:
    """Picks the successor of an image that is gone or bad, which cannot wait for min_age."""
    target = choice.best(allow_deprecated=True)
    if target is None:
        detail = f"{problem}, and nothing can replace it: {choice.rejections()}"
        return Decision(Reason.STUCK, detail)
    if target is choice.young:
        problem += "; min_age was waived"
    elif target is choice.deprecated:
        problem += "; only deprecated images are left"
    return Decision(reason, problem, target)


@dataclass(frozen=True)
class Candidate:
    image: str
    held: Mapping[str, str]
    """Why each gate blocks it. `unusable` and `failed` are final; the others wait for something."""


@dataclass(frozen=True)
class WaitingImage:
    id: str
    name: str
    age_days: float


@dataclass(frozen=True)
class Outcome:
    channel: str
    reason: Reason
    detail: str
    image: str | None = None
    """What the channel holds after the pass."""
    would_move_to: str | None = None
    candidates: tuple[Candidate, ...] = ()
    """The images that a promotion's gates block, or in a preview a hold, newest first."""
    soaking: str | None = None
    """In a preview, the next image to pass an updater's min_age."""
    newest_waiting: WaitingImage | None = None
    """In a preview, the newest image that waits for min_age, which an urgent fix would name."""
