"""Keep the secrets of URLs out of all that is shown or stored."""

import re

# A password may hold a slash, but `host:8000/a@b` is a port and a path.
PASSWORD = re.compile(r"(?<=://)(?:[^/?\s]*:[^/\s]*|[^/?\s:\[]*:(?![0-9]*/)[^?\s]*?)@")
# Elsewhere a lone name is no secret, as in `abfss://container@account`.
WEB_USER = re.compile(r"(https?://)[^/?\s]*@", re.IGNORECASE)
# Outside the web, `?` is a wildcard unless `name=` follows it.
QUERY = re.compile(
    r"(https?://[^?#\s]*(?=[?#])|://[^?\s]*(?=\?[\w.%-]+=))\S*?(?=[.,:;)'\"]*(?:\s|$))",
    re.IGNORECASE,
)


def without_credentials(text: str) -> str:
    """A URL, or a sentence with URLs in it, less their queries, users and passwords."""
    text = PASSWORD.sub("", text)
    text = WEB_USER.sub(r"\1", text)
    return QUERY.sub(r"\1", text)
