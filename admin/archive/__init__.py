"""Search, timelines, replay and erasing, as pages and as API routes."""

from stompbroker.admin.archive import forms
from stompbroker.admin.archive.api import archive_api
from stompbroker.admin.archive.pages import archive_pages

__all__ = ["archive_api", "archive_pages", "forms"]
