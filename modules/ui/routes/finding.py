"""The routes for finding a model: search, a repository's variants, and the suggestions."""

from fastapi import APIRouter

from ...app import App
from ...client_requests.base import Body
from ...generation.models.suggestions import best_choice
from ...generation.models.workloads import Demands, expected_demands
from ...library.models import hub
from ...library.models.discovery import ADAPTER_CONFIG
from ...library.models.hub_preview import ModelPreview, preview_variants
from ...library.models.hub_search import SearchQuery, search_hub
from ...library.models.recommended import RECOMMENDED_MODELS
from ...types import Json
from ...web.body_validation import ThreadedBodyRoute
from ...web.dependencies import Admin
from ..model_views import outlook_view


class Search(Body):
    words: str


class LookUp(Body):
    reference: str


def router(app: App) -> APIRouter:
    routes = APIRouter(prefix="/models", route_class=ThreadedBodyRoute)
    downloads = app.library.downloads

    def demands_of(previews: list[ModelPreview]) -> list[Demands]:
        options = app.planner.settings_store.options_for_new_model()
        free_memory = app.models.slot.free_memory()
        return [expected_demands(preview, options, free_memory) for preview in previews]

    @routes.post("/search")
    def search(admin: Admin, body: Search) -> Json:
        query = SearchQuery.parse(body.words)
        return {"results": search_hub(query), "quantisation": query.quantisation}

    @routes.post("/variants")
    def variants(admin: Admin, body: LookUp) -> Json:
        """Lists a repository's variants with their fit and speed, and names the default."""
        app.speeds.measure_if_needed()
        reference = hub.HubRef.parse(body.reference)
        found = hub.list_variants(reference)
        chosen = hub.choose_variant(found, reference.wanted)
        offers = []
        for variant, demands in zip(
            found, demands_of(preview_variants(found, chosen)), strict=True
        ):
            is_here = downloads.file_download(variant).is_done
            offer: Json = {"label": variant.label, "size": variant.size, "isHere": is_here}
            if ADAPTER_CONFIG not in variant.files:
                offer |= outlook_view(app.speeds, demands)
            offers.append(offer)
        return {"repository": reference.repository, "chosen": chosen.label, "offers": offers}

    @routes.get("/suggestions")
    def suggestions(admin: Admin) -> Json:
        """Lists the suggested models that are not installed.

        None is marked as the best until the computer has been measured.
        """
        app.speeds.measure_if_needed()
        is_measuring = app.speeds.is_measuring
        demands = demands_of([model.preview for model in RECOMMENDED_MODELS])
        best = None if is_measuring else best_choice(demands, app.speeds.estimate)
        installed = app.library.installed()
        pending = downloads.pending()
        models = [
            {
                "title": model.title,
                "reference": model.reference,
                "about": model.about,
                "licence": model.licence,
                "size": model.size + model.projector,
                "hasVision": bool(model.projector),
                "hasTools": model.has_tools,
                "isPending": any(map(model.is_source_of, pending)),
                "isBest": index == best,
                **outlook_view(app.speeds, demands[index]),
            }
            for index, model in enumerate(RECOMMENDED_MODELS)
            if not any(map(model.is_source_of, installed))
        ]
        return {"models": models, "isMeasuring": is_measuring}

    return routes
