"""Keep other sites out. Any page in the user's browser can send requests to 127.0.0.1."""

import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# On any port, since an SSH tunnel may have its own.
LOCAL_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)

CLOSED = "default-src 'none'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
DOCUMENT_POLICY = f"{CLOSED}; style-src 'unsafe-inline'"  # a run folder may be a stranger's: no scripts
HEADERS = {
    "Content-Security-Policy": f"{CLOSED}; style-src 'self'; script-src 'self'; connect-src 'self'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def refusal(headers: Headers) -> str | None:
    host = headers.get("host", "")
    if not LOCAL_HOST.fullmatch(host):  # a foreign name can be made to resolve to this machine
        return "This server answers only to 127.0.0.1 and localhost."
    if headers.get("origin", f"http://{host}") != f"http://{host}":
        return "This server does not answer pages from other sites."
    return None


def guarded(app: ASGIApp) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        reason = refusal(Headers(scope=scope))
        await (JSONResponse({"error": reason}, 403) if reason else app)(scope, receive, send_with_headers)

    return guard
