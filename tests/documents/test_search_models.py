"""Which models search uses, and how it does without them."""

import threading

import numpy as np
import pytest

from benchmarks.documents import read_rows
from modules.backends.embedding_models import API_MODEL, RERANKER, SEARCH_MODEL
from modules.documents import vectors
from modules.documents.text_extraction import DocumentText
from modules.engine.worker.embedding_messages import Embed, Rerank
from modules.errors import BrokenModel
from modules.owners import LOCAL_OWNER as ME
from modules.store.documents import Document
from modules.store.records import ChatSettings

from ..support.chatting import Chatter
from ..support.scripted import eventually

PAGES = (
    "The boat is in the harbour. " * 20,
    "The key is under the anchor. " * 20,
    "The cat sleeps on the key. " * 20,
    *(f"There was rain on day {day}. " * 20 for day in range(5)),
)


class PretendWorker:
    """Embeds a text as its counts of three words, and thinks that cats answer everything."""

    alive = True

    def __init__(self):
        self.requests = []
        self.reranker_error = None

    def request(self, request):
        self.requests.append(request)
        if isinstance(request, Embed):
            counts = [[text.count(w) for w in ("boat", "key", "e")] for text in request.texts]
            return np.array(counts, np.float32), 1
        if self.reranker_error:
            raise self.reranker_error
        return [float("cat" in text) for text in request.texts]

    def kill(self):
        pass

    def reap(self):
        pass

    @property
    def rerankings(self):
        return sum(isinstance(request, Rerank) for request in self.requests)


@pytest.fixture
def worker(app):
    app.embedder._worker = PretendWorker()
    return app.embedder._worker


def install(folder, *names):
    for name in names:
        (folder / name).mkdir(parents=True)
        (folder / name / "model.safetensors").touch()


def indexed(app, pages, name="log"):
    document = app.index.add(Document(name, ME, name, "Logs"), DocumentText(pages, is_paged=True))
    app.index.embed(document, lambda _: None, threading.Event())
    return app.index.store.get(ME, name)


def test_a_question_is_reranked_once_however_often_its_prompt_is_built(app, worker, models_dir):
    install(models_dir, SEARCH_MODEL, RERANKER)
    indexed(app, PAGES)
    chatter = Chatter(app, settings=ChatSettings(collections=("Logs",)))
    assert chatter.prompt("Where is the anchor?").sources[0].page == 3
    assert chatter.send("Where is the anchor?").finished[-1].state == "done"
    assert worker.rerankings == 1


def test_a_broken_reranker_is_left_alone(app, worker, models_dir):
    install(models_dir, RERANKER)
    worker.reranker_error = BrokenModel("The reranker failed.")
    document = indexed(app, PAGES)
    assert app.index.search([document], "Where is the anchor?", 1)[0].page == 2
    assert app.index.search([document], "Where is the boat?", 1)[0].page == 1
    assert worker.rerankings == 1


def test_a_closed_embedder_is_not_asked_to_rerank(app, models_dir):
    install(models_dir, RERANKER)
    assert app.embedder.can_rerank()
    app.embedder.close()
    assert not app.embedder.can_rerank()


@pytest.mark.parametrize("language", ["German", "Chinese"])
def test_other_languages_are_not_reranked(app, worker, models_dir, language):
    install(models_dir, SEARCH_MODEL, RERANKER)
    rows = [row for row in read_rows("questions-languages.tsv") if row[0] == language]
    foreign = indexed(app, tuple(row[2] for row in rows), "foreign")
    english = indexed(app, PAGES)
    for question in ("What is the rent?", *(row[1] for row in rows)):
        assert app.index.search([foreign], question, 5)
    assert app.index.search([english], rows[0][1], 5)
    assert worker.rerankings == 0


def test_search_downloads_nothing_until_it_is_asked_to(app, worker, monkeypatch):
    downloads = []
    monkeypatch.setattr(
        "huggingface_hub.snapshot_download", lambda name, **_: downloads.append(name) or name
    )
    assert app.retriever.search([indexed(app, PAGES)], "Where is the anchor?")[0].page == 2
    assert downloads == []
    assert worker.requests == []
    app.embedder.fetch_for_search()
    assert downloads == [SEARCH_MODEL, RERANKER, API_MODEL]


def test_the_apis_keep_their_model_and_a_chosen_one_serves_both(make_app, models_dir):
    install(models_dir, API_MODEL, SEARCH_MODEL, "mine")
    app = make_app(model_dirs=(models_dir,))
    assert app.embedder.name == API_MODEL
    assert app.embedder.models.for_search() == SEARCH_MODEL
    app.close()
    app = make_app(model_dirs=(models_dir,), embedding_model="mine")
    assert app.embedder.name == "mine"
    assert app.embedder.models.for_search() == "mine"


def test_an_earlier_releases_vectors_serve_until_new_ones_are_made(app, worker, models_dir):
    document = indexed(app, PAGES[:2])
    store = app.index.store
    first, second = (row[0] for row in store.passages(document.id))
    old = {first: np.float32([1, 0, 0]).tobytes(), second: np.float32([0, 1, 0]).tobytes()}
    store.set_vectors(document.id, API_MODEL, old)
    install(models_dir, API_MODEL)
    assert list(app.index.by_meaning([document], "boat").values()) == [1, 0]

    app.ingestor.in_collections(ME)
    eventually(lambda: store.get(ME, document.id).embedder == vectors.vectors_name(API_MODEL))
    assert len(app.index.by_meaning([document], "boat")) == 2


def test_a_passage_is_as_similar_as_its_mean_and_its_best_piece_together():
    east, north = np.eye(2, dtype=np.float32)
    packed = [
        vectors.pack(["abc", "defg"], np.stack([east, north])),
        vectors.pack(["a"], north[None]),
    ]
    found = vectors.similarities(packed, vectors.STORED_TYPE, east)
    assert found == pytest.approx([(0.6 + 1) / 2, 0], abs=1e-3)


@pytest.mark.long
def test_the_real_models_find_a_paraphrase_and_an_exact_code(search_models, make_app, monkeypatch):
    app = make_app()
    monkeypatch.setattr(app.embedder.models, "folder", search_models.get)
    faults = [f"Error E{code} means that valve {code % 7} is stuck." for code in range(4000, 4060)]
    document = indexed(app, (*faults, "Dogs and cats are not allowed in the building."))
    [paraphrased] = app.index.rank([document], "May I bring my puppy?", 1)
    assert paraphrased.passage.page == 61
    [exact] = app.index.rank([document], "What does the error E4031 mean?", 1)
    assert exact.passage.page == 32
    assert exact.reranker_score > 0


@pytest.mark.parametrize(("is_chosen", "page"), [(False, 1), (True, 2)])
def test_keywords_outweigh_our_english_model_in_another_language(app, monkeypatch, is_chosen, page):
    document = indexed(app, ("Die Miete ist fällig.", "Die Kaution ist hoch.", "Es regnet."))
    first, second, third = (place.key for place in app.index.store.places(document.id))
    monkeypatch.setattr(app.index, "by_keywords", lambda *_: {first: 2, second: 1})
    # The passage that keywords prefer comes last by meaning.
    monkeypatch.setattr(app.index, "by_meaning", lambda *_: {second: 0.9, third: 0.8, first: 0.7})
    app.embedder.models.is_chosen = is_chosen
    scores = {hit.passage.page: hit.score for hit in app.index.rank([document], "Miete?", 3)}
    assert max(scores, key=scores.get) == page
