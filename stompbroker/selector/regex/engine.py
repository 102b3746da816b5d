"""RE2, with the options that every pattern is compiled with."""

from typing import Any

_MAX_MEMORY = 1 << 20


def compile_pattern(pattern: str) -> Any:
    """Raises ValueError with RE2's reason. The result searches bytes."""
    import re2  # It is loaded on first use, because most brokers never need it.

    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    options.max_mem = _MAX_MEMORY
    try:
        return re2.compile(utf8(pattern), options)
    except re2.error as error:
        reason = error.args[0]
        text = reason.decode(errors="replace") if isinstance(reason, bytes) else reason
        raise ValueError(text) from None


def utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
