"""Judges one group's history against the objective."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property

from ..rollout.host_log_records import LONGEST_SILENCE, LoggedImage
from .history import History
from .records import (
    Arrival,
    Breach,
    CausePeriod,
    Fleet,
    Oldest,
    Outcome,
    Question,
    Stay,
    Unseen,
    days_between,
)
from .spans import Span, merged, overlap, without

NO_CAUSE = "not-seen", "the cause was not recorded"


@dataclass(frozen=True)
class GroupAudit:
    account: str
    region: str
    group: str
    watched: bool
    history: History
    images: Mapping[str, LoggedImage]
    question: Question
    now: datetime

    @property
    def in_scope(self) -> bool:
        """A group that was removed before the period has nothing to answer for."""
        return self.watched or any(end >= self.question.start for _, end in self.history.seen)

    def fleet(self) -> Fleet:
        stays = (stay for stays in self.history.stays.values() for stay in stays)
        hosts = {stay.host for stay in stays if overlap((stay.start, stay.end), self._period)}
        oldest, arrivals = tuple(self._oldest()), tuple(self._arrivals())
        channel = self.history.channel
        return Fleet(self.account, self.region, self.group, channel, len(hosts), oldest, arrivals)

    def breaches(self) -> Iterator[Breach]:
        limit = timedelta(days=self.question.max_age_days)
        for id, spans in self._in_use.items():
            image = self.images.get(id)
            # An image of unknown date is at least as old as its first host.
            born = image.created if image else spans[0][0]
            too_old = max(born + limit, self.question.start), self.question.end
            for span in filter(None, (overlap(span, too_old) for span in spans)):
                yield Breach(
                    self.account,
                    self.region,
                    self.group,
                    image=id,
                    image_name=image.name if image else "",
                    released=image.created if image else None,
                    start=span[0],
                    end=span[1],
                    ongoing=any(start <= span[0] and end >= self.now for start, end in spans),
                    age_days=days_between(born, span[1]),
                    hosts=self._hosts(id, span),
                    causes=self._causes(span),
                )

    def not_seen(self) -> Iterator[Unseen]:
        where = self.account, self.region, self.group
        for start, end in without(self._period, self.history.seen):
            yield Unseen(*where, self._why_not_seen(start, end), start, end)
        for id, spans in self._in_use.items():
            if id not in self.images:
                why = f"{id} was gone before its date could be recorded"
                during = filter(None, (overlap(span, self._period) for span in spans))
                yield from (Unseen(*where, why, *span) for span in during)

    @property
    def _period(self) -> Span:
        return self.question.start, self.question.end

    @cached_property
    def _in_use(self) -> dict[str, list[Span]]:
        """For each image, the times at which some host ran it."""
        return {
            image: merged((stay.start, stay.end) for stay in stays)
            for image, stays in self.history.stays.items()
        }

    def _why_not_seen(self, start: datetime, end: datetime) -> str:
        seen = self.history.seen
        if not seen:
            return "its hosts have never been recorded"
        if end <= seen[0][0]:
            return "its records had not begun"
        if start >= seen[-1][1] and not self.watched:
            return "it was no longer watched"
        return "its hosts were not recorded"

    def _hosts(self, image: str, span: Span) -> tuple[Stay, ...]:
        hosts = []
        for stay in self.history.stays[image]:
            if part := overlap((stay.start, stay.end), span):
                hosts.append(Stay(stay.host, *part))
        return tuple(sorted(hosts, key=lambda stay: (stay.host, stay.start)))

    def _causes(self, span: Span) -> tuple[CausePeriod, ...]:
        found = [CausePeriod(*gap, *NO_CAUSE) for gap in without(span, self.history.seen)]
        for cause in self.history.causes:
            if part := overlap((cause.start, cause.end), span):
                found.append(replace(cause, start=part[0], end=part[1]))
        causes: list[CausePeriod] = []
        for cause in sorted(found, key=lambda cause: cause.start):
            last = causes[-1] if causes else None
            if last and last.reason == cause.reason and cause.start - last.end <= LONGEST_SILENCE:
                causes[-1] = replace(last, end=max(last.end, cause.end))
            else:
                causes.append(cause)
        return tuple(causes)

    def _oldest_first(self) -> Iterator[tuple[str, LoggedImage, list[Span]]]:
        """Yields each dated image, with the times at which some host ran an older one."""
        dated = self._in_use.keys() & self.images.keys()
        older: list[Span] = []
        for id in sorted(dated, key=lambda id: (self.images[id].created, id)):
            yield id, self.images[id], older
            older = merged([*older, *self._in_use[id]])

    def _oldest(self) -> list[Oldest]:
        found: list[Oldest] = []
        for id, image, older in self._oldest_first():
            for span in filter(None, (overlap(span, self._period) for span in self._in_use[id])):
                found += (Oldest(*part, id, image.created) for part in without(span, older))
        return sorted(found, key=lambda item: item.start)

    def _arrivals(self) -> Iterator[Arrival]:
        for id, image, older in self._oldest_first():
            spans = self._in_use[id]
            first, last = spans[0][0], spans[-1][1]
            # These are the times at which it ran, and nothing older did.
            alone = [part for span in spans for part in without(span, older)]
            settled = alone[0][0] if alone else last
            if first > self.question.end or settled < self.question.start:
                continue
            arrival = Arrival(id, image.name, image.created, first, Outcome.NOT_SEEN)
            if settled > self.question.end or (not alone and last >= self.now):
                yield replace(arrival, outcome=Outcome.UNFINISHED)
            elif not any(start <= settled < end for start, end in self.history.seen):
                yield arrival
            elif alone:
                days = days_between(image.created, settled)
                yield replace(arrival, outcome=Outcome.COMPLETE, last_host=settled, days=days)
            else:
                yield replace(arrival, outcome=Outcome.WITHDRAWN)
