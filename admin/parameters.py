"""Names, in a `Warning` header, the query parameters that an API route does not know.

They are not refused, because a program that sends one has worked so far.
"""

from functools import cached_property
from urllib.parse import quote

from flask import Request, Response, request
from werkzeug.datastructures import ImmutableMultiDict

MOST_NAMED = 10


class _NotingDict(ImmutableMultiDict[str, str]):
    """A route knows the names that it looks up, so no list of them can fall out of date."""

    @cached_property
    def looked_up(self) -> set[str]:
        return set()

    def __getitem__(self, name: str) -> str:
        self.looked_up.add(name)
        return super().__getitem__(name)


class NotingRequest(Request):
    parameter_storage_class = _NotingDict


def warn_of_unknown_parameters(response: Response) -> Response:
    given = request.args
    # A request that failed may have done so before its route looked anything up.
    if request.path.startswith("/api/") and response.status_code < 400:
        assert isinstance(given, _NotingDict)
        unknown = [quote(name[:50], safe="") for name in given if name not in given.looked_up]
        if unknown:
            named = ", ".join(unknown[:MOST_NAMED])
            text = f"unknown parameter{'s' * (len(unknown) > 1)} ignored: {named}"
            response.headers["Warning"] = f'299 stompbroker "{text}"'
    return response
