"""What a route tells the OpenAPI document about itself, beyond its path and method."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from stompbroker.admin.api.schemas import Shape
from stompbroker.operations.snapshots import Job

View = TypeVar("View", bound=Callable[..., Any])

DOWNLOAD = "application/octet-stream"
PAGING: dict[str, Shape] = {
    "limit": Annotated[int, "How many items, from 1 to 1000. The default is 100."],
    "after": Annotated[str, "The `next` of the page before."],
}
BODY: dict[str, Shape] = {
    "body": Annotated[str | None, "The body, if it is UTF-8."],
    "body_base64": Annotated[str | None, "Any other body."],
}
JOB: dict[str, Shape] = {
    "selector": str,
    "ids": list[str],
    "keys": list[str],
    "all": bool,
    "as_of": Annotated[str, "That of an earlier count: leave out what has arrived since."],
    "wait": Annotated[bool, "If false, answer 202 at once."],
}
JOB_ENDS = {202: Job, 409: Job}


@dataclass(frozen=True)
class Description:
    summary: str
    answers: Mapping[int, Shape]
    query: Mapping[str, Shape]
    body: Mapping[str, Shape] | str
    sign_in: bool


_UNDESCRIBED = Description("", {200: object}, {}, {}, sign_in=True)


def described(
    summary: str,
    gives: Shape,
    *,
    query: Mapping[str, Shape] | None = None,
    body: Mapping[str, Shape] | str | None = None,
    also: Mapping[int, Shape] | None = None,
    choice: str = "",
    sign_in: bool = True,
) -> Callable[[View], View]:
    """Goes below the route's own decorator.

    `gives` is the answer with status 200, and `also` has any others besides plain errors. A string
    there or in `body` is the media type of something that is not JSON. A route with `<any(...)>`
    in its path may have a description for each `choice`.
    """
    description = Description(
        summary, {200: gives, **(also or {})}, query or {}, body or {}, sign_in
    )

    def attach(view: View) -> View:
        vars(view).setdefault("descriptions", {})[choice] = description
        return view

    return attach


def is_described(view: object) -> bool:
    return hasattr(view, "descriptions")


def description_of(view: object, choice: str) -> Description:
    found: Mapping[str, Description] = getattr(view, "descriptions", {})
    return found.get(choice) or found.get("", _UNDESCRIBED)
