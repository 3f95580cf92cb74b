"""Picks an image from a stream of any length, in constant memory."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from fnmatch import fnmatchcase

from ..shared.images import Image, ImageRequirements, only_too_large, why_unlaunchable
from .releases import available_since
from .spec import Policy

TOO_YOUNG = "is younger than min_age"


@dataclass
class Choice:
    ripe: Image | None = None
    """The newest image that meets every condition."""
    young: Image | None = None
    """Of the images that meet every condition but min_age, the first that will meet that too."""
    newest_young: Image | None = None
    """The newest of those images."""
    deprecated: Image | None = None
    """The newest that is deprecated but still launches."""
    too_large: Image | None = None
    """The newest that nothing but the size of a volume rules out."""
    rejected: Counter[str] = field(default_factory=Counter)

    def best(self, *, allow_deprecated: bool) -> Image | None:
        """Picks an image for a channel that must have one now, even if it is too young."""
        last_resort = self.deprecated if allow_deprecated else None
        return self.ripe or self.young or last_resort

    def rejections(self) -> str:
        if not self.rejected:
            return "no image matched"
        phrases = []
        for reason, count in self.rejected.most_common(5):
            images = "1 image" if count == 1 else f"each of {count:,} images"
            phrases.append(f"{images} {reason}")
        return "; ".join(phrases)


def choose(
    images: Iterable[Image],
    requirements: ImageRequirements,
    policy: Policy,
    quarantine: Container[str],
    now: datetime,
    released: Mapping[str, datetime] | None = None,
) -> Choice:
    dates = released or {}

    def ripening(image: Image) -> tuple[datetime, timedelta, str]:
        """Of two images that ripen together, the newer comes first."""
        return available_since(image, dates), now - image.created, image.id

    choice = Choice()
    cutoff = now - timedelta(seconds=policy.min_age_seconds)
    for image in images:
        barred = why_barred(image, policy, quarantine)
        if problem := why_unlaunchable(image, requirements):
            choice.rejected[problem] += 1
            if only_too_large(image, requirements) and not barred:
                choice.too_large = _newer(image, choice.too_large)
        elif barred:
            choice.rejected[barred] += 1
        elif image.deprecated(now):
            choice.rejected["is deprecated"] += 1
            choice.deprecated = _newer(image, choice.deprecated)
        elif policy.min_age_seconds and available_since(image, dates) > cutoff:
            choice.rejected[TOO_YOUNG] += 1
            choice.young = min(image, choice.young or image, key=ripening)
            choice.newest_young = _newer(image, choice.newest_young)
        else:
            choice.ripe = _newer(image, choice.ripe)
    return choice


def why_barred(image: Image, policy: Policy, quarantine: Container[str]) -> str | None:
    if image.id in quarantine:
        return "is quarantined"
    return why_denied(image, policy)


def why_denied(image: Image, policy: Policy) -> str | None:
    """A private copy is denied with its original."""
    names = (image.name, image.id, image.original or image.id)
    for pattern in policy.deny:
        if pattern == image.id:
            return "is listed in deny="
        # As in EC2's filters, only * and ? are special. Image names may hold brackets.
        glob = pattern.replace("[", "[[]")
        if any(fnmatchcase(name, glob) for name in names):
            return f"matches the deny pattern {pattern}"
    return None


def _newer(image: Image, other: Image | None) -> Image:
    return max(image, other, key=_order) if other else image


def _order(image: Image) -> tuple[datetime, str]:
    # The id breaks ties, so the result does not depend on the order of a listing.
    return image.created, image.id
