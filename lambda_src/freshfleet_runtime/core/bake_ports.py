"""What baking and retention ask of the outside world, besides `ports`."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Protocol

from .bakes import Build, Download, Secret, Temporaries
from .retention import OwnImage


class Process(Protocol):
    def line(self, seconds: float) -> str | None:
        """The next line of output, or None after that long without one. Raises EOFError."""

    def interrupt(self) -> None: ...

    def finish(self) -> int:
        """Ends it and all that it started, and gives its exit code."""


class Workshop(Protocol):
    """The machine that a build runs on."""

    @property
    def region(self) -> str: ...

    @property
    def stop_requested(self) -> bool: ...

    def say(self, line: str) -> None: ...

    def secret(self, secret: Secret) -> str: ...

    def read_templates(self, var_files: Sequence[str]) -> str:
        """Their text, after mending what an editor on Windows does to them."""

    def install(self, program: str, download: Download, seconds: float) -> None: ...

    def private_file(self, name: str, text: str) -> str:
        """Its path, which is outside the template's directory."""

    def packer(self, arguments: Sequence[str], environment: Mapping[str, str]) -> Process: ...


class Builds(Protocol):
    def recent_ids(self, project: str) -> list[str]: ...

    def recent(self, project: str) -> list[Build]:
        """Newest first."""

    def get(self, ids: Sequence[str]) -> list[Build]: ...

    def start(self, project: str, token: str) -> str:
        """Raises Busy while another is running."""

    def stop(self, build_id: str) -> None: ...


class Leftovers(Protocol):
    def remove(self, recorded: Temporaries, start: datetime, end: datetime) -> list[str]:
        """Removes those that were made in that time, and gives what is not yet gone."""


class Holdings(Protocol):
    """Images that we made, and whatever refers to an image."""

    def claim(self, image_id: str, since: datetime, tags: Mapping[str, str]) -> bool:
        """Tags it and its snapshots, if this account made it since then."""

    def own(self, builds: Sequence[str], channels: Sequence[str]) -> list[OwnImage]: ...

    def references(self) -> Iterator[tuple[str, str]]:
        """An image id, and the instance, template, configuration or parameter that names it."""

    def shared(self, image_id: str) -> bool: ...

    def unprotect(self, image_id: str) -> None: ...

    def delete(self, image_id: str) -> None: ...
