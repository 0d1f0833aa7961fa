"""Which models search uses, and how it does without them."""

import threading

import numpy as np
import pytest

from modules.backends.embedder import Embedded
from modules.backends.embedding_models import API_MODEL, SEARCH_MODELS, SETUP_FILES
from modules.documents import vectors
from modules.documents.ranking import best_first, fuse_scores
from modules.documents.text_extraction import DocumentText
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
    """Embeds a text as its counts of three words."""

    alive = True

    def __init__(self):
        self.requests = []

    def request(self, request):
        self.requests.append(request)
        counts = [[text.count(word) for word in ("boat", "key", "e")] for text in request.texts]
        return np.array(counts, np.float32), 1

    def kill(self):
        pass

    def reap(self):
        pass


@pytest.fixture
def worker(app):
    app.embedder._worker = PretendWorker()
    return app.embedder._worker


def install(folder, *names):
    for name in names:
        (folder / name / "1_Pooling").mkdir(parents=True)
        for file in (*SETUP_FILES, "model.safetensors"):
            (folder / name / file).write_text("{}", encoding="utf-8")


def indexed(app, pages, name="log"):
    document = app.index.add(Document(name, ME, name, "Logs"), DocumentText(pages, is_paged=True))
    app.index.embed(document, lambda _: None, threading.Event())
    return app.index.store.get(ME, name)


def test_a_question_is_embedded_once_however_often_its_prompt_is_built(app, worker, models_dir):
    install(models_dir, API_MODEL)
    indexed(app, PAGES)
    worker.requests.clear()
    chatter = Chatter(app, settings=ChatSettings(collections=("Logs",)))
    assert chatter.prompt("Where is the anchor?").sources
    assert chatter.send("Where is the anchor?").finished[-1].state == "done"
    assert [request.texts for request in worker.requests] == [["Where is the anchor?"]]


def test_keywords_count_only_where_they_stand_out():
    meaning = {("a", number): 1 - number / 1000 for number in range(30)}
    common = {("a", number): 1.0 for number in range(1, 15)}
    assert best_first(fuse_scores(common, meaning))[0] == ("a", 0)
    assert best_first(fuse_scores({("a", 3): 1.0}, meaning))[0] == ("a", 3)


def test_search_downloads_nothing_until_it_is_asked_to(app, worker, monkeypatch):
    downloads = []
    monkeypatch.setattr(
        "huggingface_hub.snapshot_download", lambda name, **_: downloads.append(name) or name
    )
    assert app.retriever.search([indexed(app, PAGES)], "Where is the anchor?")[0].page == 2
    assert downloads == []
    assert worker.requests == []
    app.embedder.models.fetch_for_search()
    assert downloads == list(SEARCH_MODELS)


def test_the_apis_keep_their_model_and_a_chosen_one_serves_both(make_app, models_dir):
    install(models_dir, API_MODEL, *SEARCH_MODELS, "mine")
    app = make_app(model_dirs=(models_dir,))
    assert app.embedder.name == API_MODEL
    assert app.embedder.models.for_search() == SEARCH_MODELS
    app.close()
    app = make_app(model_dirs=(models_dir,), embedding_model="mine")
    assert app.embedder.name == "mine"
    assert app.embedder.models.for_search() == ("mine",)


def test_half_of_the_search_models_is_not_used(app, models_dir):
    install(models_dir, SEARCH_MODELS[0])
    assert app.embedder.models.for_search() == ()
    install(models_dir, API_MODEL)
    assert app.embedder.models.for_search() == (API_MODEL,)


def test_a_joint_cosine_is_the_models_cosines_weighted_by_their_shares(app, monkeypatch):
    by_model = dict(zip(SEARCH_MODELS, ([[1, 0], [0.6, 0.8]], [[0, 0, 1], [0, 1, 0]]), strict=True))
    monkeypatch.setattr(
        app.embedder, "embed", lambda _, model: Embedded(np.float32(by_model[model]), 0)
    )
    first, second = app.embedder.embed_jointly(["a", "b"], SEARCH_MODELS)
    assert first @ first == pytest.approx(1)
    assert first @ second == pytest.approx(0.8 * 0.6)


def test_an_earlier_releases_vectors_serve_until_new_ones_are_made(app, worker, models_dir):
    document = indexed(app, PAGES[:2])
    store = app.index.store
    first, second = (row[0] for row in store.passages(document.id))
    old = {first: np.float32([1, 0, 0]).tobytes(), second: np.float32([0, 1, 0]).tobytes()}
    store.set_vectors(document.id, API_MODEL, old)
    install(models_dir, API_MODEL)
    assert list(app.index.by_meaning([document], "boat").values()) == [1, 0]

    app.ingestor.in_collections(ME)
    eventually(lambda: store.get(ME, document.id).embedder == vectors.vectors_name([API_MODEL]))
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
