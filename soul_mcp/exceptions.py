"""One exception tree. Each error carries the code that a tool result reports."""


class SoulError(Exception):
    """Base of every error raised here. The message names the cause and the next step."""

    code = "INVALID_ARGUMENT"


class InvalidArgument(SoulError):
    """A field, flag or setting has a value that cannot be used."""


class NotFound(SoulError):
    code = "NOT_FOUND"


class Conflict(SoulError):
    code = "CONFLICT"


class NotAllowed(SoulError):
    code = "NOT_ALLOWED"


class TooLarge(SoulError):
    code = "TOO_LARGE"


class Busy(SoulError):
    code = "BUSY"


class SoulMemoryError(SoulError):
    """A file could not be read or written."""

    code = "STORAGE_ERROR"


class NotText(SoulMemoryError):
    """A file is not UTF-8 text."""


class SoulProviderError(SoulError):
    """A model call failed."""

    code = "PROVIDER_ERROR"


class SoulImportError(SoulError):
    """The chosen provider's SDK cannot be imported."""

    code = "PROVIDER_ERROR"
