import hashlib
import json
from pathlib import Path

import pytest

from modules import __version__
from modules.store.backup import restore

from ..support.chatting import HELLO, ME, Chatter
from . import CHECKSUMS
from .record import record
from .survey import survey

HERE = Path(__file__).parent


def as_far_as(now, then):
    """A later version may have more fields."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: as_far_as(now[key], then[key]) for key in then if key in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(as_far_as, now, then))
    return now


@pytest.mark.parametrize("version", sorted({__version__, *(p.stem for p in HERE.glob("*.zip"))}))
def test_what_a_release_stored_opens_whole_and_goes_on(
    version, make_app, launcher, models_dir, tmp_path
):
    (tmp_path / "data").mkdir()
    restore(HERE / f"{version}.zip", tmp_path / "data")
    app = make_app(launcher, model_dirs=(models_dir,))
    then = json.loads((HERE / f"{version}.json").read_bytes())
    assert as_far_as(survey(app), then) == then

    app.load_first_model().result()
    chatter = Chatter(app, app.store.recent(ME, 1)[0].id).send("And then?")
    assert (chatter.texts[-1], "Tea at four." in launcher.last_prompt) == (
        f"{HELLO}\n\nYours",
        True,
    )


def test_the_first_releases_chats_take_pins_and_a_note_and_lose_nothing(
    make_app, launcher, models_dir, tmp_path
):
    (tmp_path / "data").mkdir()
    restore(HERE / "0.1.0.zip", tmp_path / "data")
    app = make_app(launcher, model_dirs=(models_dir,))
    [chat] = [chat for chat in app.store.recent(ME, 99) if chat.kind == "chat"]
    chatter = Chatter(app, chat.id)
    stored = chatter.chat.settings
    assert stored.summarises
    assert stored.recalls
    assert stored.authors_note == ""
    assert not any(message.details.pinned for message in chatter.shown)

    chatter.settings = stored.model_copy(update={"authors_note": "It rains.", "base": stored})
    app.chats.save_settings(ME, chat.id, chatter.settings)
    chatter.do(app.chat_service.pins.pin, -1, chatter.settings)
    then = json.loads((HERE / "0.1.0.json").read_bytes())
    assert as_far_as(survey(app), then) == then

    app.load_first_model().result()
    assert chatter.send("And then?").finished[-3].details.pinned
    assert "It rains." in launcher.last_prompt


@pytest.mark.parametrize("name", CHECKSUMS)
def test_a_released_file_is_unchanged(name):
    assert hashlib.sha256((HERE / name).read_bytes()).hexdigest() == CHECKSUMS[name]


def test_a_released_version_is_not_recorded_again(tmp_path, monkeypatch):
    monkeypatch.setattr("tests.releases.record.HERE", tmp_path)
    with pytest.raises(SystemExit, match="is released"):
        record("0.1.0")
    assert not list(tmp_path.iterdir())
