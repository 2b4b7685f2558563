"""Bad input, and a way to report all of it at once."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from forestmass_tiles.errors import InputError

__all__ = ["InputError", "Problems"]


class Problems:
    """Gathers the errors of independent checks, so that the user can fix them in one go."""

    def __init__(self, messages: Iterable[str] = ()) -> None:
        self.messages = list(messages)

    @contextmanager
    def gather(self) -> Iterator[None]:
        """Note an `InputError` from the block and go on after it."""
        try:
            yield
        except InputError as error:
            self.messages += str(error).splitlines()

    def raise_any(self) -> None:
        """Raise one error with a line per problem, if there are any."""
        if self.messages:
            raise InputError("\n".join(dict.fromkeys(self.messages)))
