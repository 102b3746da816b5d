"""The pages that change something. Each module adds its routes to the one blueprint."""

from stompbroker.admin.forms import bulk, schedules, send, simple
from stompbroker.admin.forms.blueprint import forms

__all__ = ["bulk", "forms", "schedules", "send", "simple"]
