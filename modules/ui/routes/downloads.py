"""The routes for downloading models from the Hugging Face Hub."""

from fastapi import APIRouter

from ...app import App
from ...client_requests.base import Body
from ...errors import Cancelled
from ...library.models import hub
from ...types import Json
from ...web.body_validation import ThreadedBodyRoute
from ...web.dependencies import Admin, CurrentOwner


class DownloadRequest(Body):
    reference: str
    label: str | None = None


class Named(Body):
    name: str


def router(app: App) -> APIRouter:
    routes = APIRouter(prefix="/downloads", route_class=ThreadedBodyRoute)
    downloads = app.library.downloads

    @routes.get("")
    def every_download(caller: CurrentOwner) -> list[Json]:
        return [
            {
                "name": name,
                "size": job.file_download.variant.size,
                "received": job.file_download.received,
                "isRunning": job.is_running,
                "isComplete": job.is_complete,
                "note": job.note,
                "error": None if isinstance(job.error, Cancelled | None) else str(job.error),
            }
            for name, job in downloads.all().items()
        ]

    @routes.post("")
    def start(admin: Admin, body: DownloadRequest) -> None:
        reference = hub.HubRef.parse(body.reference)
        downloads.start(
            hub.choose_variant(hub.list_variants(reference), body.label or reference.wanted)
        )

    @routes.post("/stop")
    def stop(admin: Admin, body: Named) -> None:
        downloads.stop(body.name)

    @routes.post("/resume")
    def resume(admin: Admin, body: Named) -> None:
        downloads.resume(body.name)

    @routes.delete("")
    def discard(admin: Admin, name: str) -> None:
        downloads.discard(name)

    return routes
