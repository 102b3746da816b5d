"""The pages that change something. Each module adds its routes to the one blueprint."""

from stompbroker.admin.forms import bulk, limit, schedules, send, simple
from stompbroker.admin.forms.blueprint import forms

__all__ = ["bulk", "forms", "limit", "schedules", "send", "simple"]
