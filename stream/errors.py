"""The two ways a command ends badly. Each message is one line that names the cause and the cure."""


class BadInput(Exception):
    """Something that the user gave cannot be used: exit status 2."""


class Failure(Exception):
    """Something broke while running: exit status 1."""


def cause_of(error: Exception) -> str:
    """To follow a colon, without the number and the path that an `OSError` adds."""
    return str(getattr(error, "strerror", None) or error).lower()
