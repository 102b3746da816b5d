"""REGEX. RE2 takes time in proportion to the value's length times the pattern's program."""

from collections.abc import Callable
from dataclasses import dataclass

from stompbroker.selector.errors import error_at, one_line

# RE2's cost per character grows with its program, and a short pattern can have a long one.
_MAX_INSTRUCTIONS = 10_000
_MAX_MEMORY = 1 << 20
_INSTRUCTION_COST = 10  # Nanoseconds for one character, when RE2 cannot use its cached automaton.


@dataclass(frozen=True, slots=True)
class CompiledRegex:
    """Call it with a value to learn whether the pattern occurs there."""

    search: Callable[[bytes], object]
    scan_cost: int  # The most nanoseconds that a search takes for each character of the value.

    def __call__(self, value: str) -> bool:
        return self.search(_utf8(value)) is not None


class RegexCompiler:
    """Compiles the REGEX patterns of one selector, which share a limit on their size."""

    _instructions = 0

    def compile(self, pattern: str, offset: int) -> CompiledRegex:
        import re2  # It is loaded on first use, because most brokers never need it.

        options = re2.Options()
        options.log_errors = False
        options.never_capture = True
        options.max_mem = _MAX_MEMORY
        try:
            regex = re2.compile(_utf8(pattern), options)
        except re2.error as error:
            reason = error.args[0]
            if isinstance(reason, bytes):
                reason = reason.decode(errors="replace")
            raise error_at(offset, f"bad REGEX pattern: {one_line(reason)}") from None
        self._instructions += regex.programsize
        if self._instructions > _MAX_INSTRUCTIONS:
            raise error_at(offset, "the REGEX patterns are too large; use smaller repeat counts")
        return CompiledRegex(regex.search, regex.programsize * _INSTRUCTION_COST)


def _utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
