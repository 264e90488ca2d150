"""Saved data and reports as files. They are made on request, and never put into the project's own folder."""

from ..domain.access import Caller
from ..domain.investigations.evidence import KeptPicture
from ..domain.results.reader import Image
from ..domain.services.writes import Export
from .bootstrap import images
from .bootstrap.app import App


def export(app: App, caller: Caller, kind: str, name: str, file_format: str | None) -> Export:
    """`kind` is a kind of saved data, or else "report", and then `name` is an investigation's id."""
    if kind == "report":
        return _report(app, caller, name)
    return app.writes.export(caller, kind, name, file_format)


def _report(app: App, caller: Caller, investigation_id: str) -> Export:
    from .web import report  # Importing Jinja2 would slow every server's start.

    def draw(picture: KeptPicture) -> Image:
        data = b"".join(app.writes.content(caller, picture.file))
        return images.drawn(Image(picture.mime_type, data, picture.drawn))

    investigation, evidence = app.investigations.report(caller, investigation_id)
    folder = app.accounts.project(caller.project).folder
    return Export(f"report-{investigation.id}.html", report.page(investigation, evidence, folder, draw).encode())
