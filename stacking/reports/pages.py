"""HTML pages."""

import html
import json
from typing import Any


def training_page(summary: dict[str, Any]) -> str:
    return f"<pre>{html.escape(json.dumps(summary))}</pre>"


def night_page(manifest: dict[str, Any], alerts: list[dict[str, Any]]) -> str:
    return f"<pre>{html.escape(json.dumps([manifest, alerts], default=str))}</pre>"
