"""The root error."""


class InputError(ValueError):
    """Something that the user can mend. The message names the file, the cause and the fix."""


class Damaged(InputError):
    """A raster whose pixels cannot be decoded. Its one argument is the file."""

    def __str__(self) -> str:
        return (
            f"{self.args[0]}: its pixels cannot be read, so the file is truncated or damaged. "
            "Download or copy it again."
        )
