"""All that an app finds in its data folder, as plain data."""

import hashlib
import json

from pydantic_core import to_json

PASSWORD = "a kept password"


def survey(app):
    people = {}
    for name in app.accounts.active():
        visitor = app.accounts.visitor(app.accounts.sign_in(name, PASSWORD, ""), is_local=False)
        people[name] = {"is_admin": visitor.is_admin, **_belongings(app, visitor.owner)}
    shared = {
        "remotes": [server.document() for server in app.remotes.servers().values()],
        "mcp": app.mcp.servers(),
        "extensions": {name: dict(each.settings) for name, each in app.extensions.loaded.items()},
        "model_settings": app.planner.book.saved("alpha"),
        "is_locked": app.keeper.is_locked,
    }
    return json.loads(to_json({"people": people, **shared}))


def _belongings(app, owner):
    shelves, documents = app.shelves(owner), app.index.store.in_collections(owner)

    def own(kind, read):
        names = (name for name in kind.shelf.files() if not kind.shelf.is_bundled(name))
        return {name: read(kind.load(name)) for name in names}

    return {
        "chats": [app.chats.export(owner, chat.id) for chat in app.chats.recent(owner, 99)],
        "search": [hit.chat.title for hit in app.chats.search(owner, "cafe", 99)],
        "documents": {d.name: [d.collection, app.index.store.pages(d)] for d in documents},
        "passages": app.reader.search(documents, "anchor"),
        "presets": own(shelves.presets, lambda preset: preset.sampling.changes()),
        "characters": own(shelves.characters, lambda character: character.card.exported()),
        "pictures": {
            name: hashlib.sha256(path.read_bytes()).hexdigest()
            for name, path in shelves.characters.pictures().items()
            if path.is_relative_to(app.settings.user_data)
        },
        "personas": own(shelves.personas, lambda persona: persona.document()),
        "lorebooks": own(shelves.lorebooks, lambda book: book.document()),
        "templates": own(shelves.templates, str),
        "template": app.staging(owner).chosen_template("beta"),
    }
