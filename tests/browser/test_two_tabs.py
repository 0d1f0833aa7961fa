"""Two tabs do random things, and every typed word ends up once, in the chat that it was for.

TWO_TAB_SEEDS=50 runs that many more seeds.
"""

import os
import random
from collections import defaultdict
from urllib.parse import parse_qs

import pytest
from playwright.sync_api import expect

from ..conftest import long
from ..support.chatting import ME, stored_chat
from .restarting import RestartableServer

NEW = "new"
LONG_SEEDS = range(1, 3 + int(os.environ.get("TWO_TAB_SEEDS", "0")))
# `network.gate` holds up the loading of chats, and `network.lose` loses a part of the next send.
NETWORK = """
    window.network = { pending: 0, gate: null, lose: null };
    const realFetch = fetch;
    window.fetch = async (address, options) => {
        if (!`${address}`.includes("/page/")) return realFetch(address, options);
        const isSend = `${address}`.endsWith("composer/send");
        const lost = isSend && network.lose;
        if (isSend) network.lose = null;
        if (/chats\\/\\w+$/.test(address)) await network.gate?.promise;
        network.pending++;
        try {
            const response = lost === "request" ? null : await realFetch(address, options);
            await response?.clone().arrayBuffer();
            if (lost) throw new TypeError("Failed to fetch");
            return response;
        } finally {
            // By then the page has read the answer, and made any request that follows from it.
            setTimeout(() => network.pending--, 20);
        }
    };
"""
# In one step, so that the address is the one that was on show when the word went in.
TYPE = """(box, word) => {
    box.focus();
    box.setSelectionRange(box.value.length, box.value.length);
    document.execCommand("insertText", false, ` ${word}`);
    return location.search.slice(1);
}"""


class Session:
    def __init__(self, server, first_tab, seed):
        self.server = server
        self.random = random.Random(seed)
        self.shown = {chat.id for chat in server.app.store.recent(ME, 99)}
        # By word: the chat that it was typed for, and the chats that had been on show until then.
        self.typed = {}
        first_tab.page.context.add_init_script(NETWORK)
        self.tabs = [first_tab.go(), first_tab.another_tab()]

    def type(self, tab):
        word = f"w{len(self.typed)}"
        [chat_id] = parse_qs(tab.box.evaluate(TYPE, word)).get("chat", [NEW])
        self.shown.add(chat_id)
        self.typed[word] = (chat_id, self.shown - {NEW})

    def send(self, tab):
        self.type(tab)
        tab.box.press("Enter")

    def send_badly(self, tab):
        lost = self.random.choice(["request", "answer", "answer"])
        tab.page.evaluate("lost => void (network.lose = lost)", lost)
        self.send(tab)

    def send_again(self, tab):
        tab.box.press("Enter")

    def switch(self, tab):
        title = self.random.choice(["First", "Second", "New chat"])
        (tab.button if title == "New chat" else tab.link)(title).click()

    def switch_slowly(self, tab):
        tab.page.evaluate("() => void (network.gate = Promise.withResolvers())")
        self.switch(tab)
        self.random.choice([self.type, self.send])(tab)
        tab.page.evaluate("() => network.gate.resolve()")

    def take_other_draft(self, tab):
        tab.page.evaluate("document.querySelector('#other-draft:not([hidden]) button')?.click()")

    def reload(self, tab):
        tab.go()

    def reopen(self, tab):
        self.tabs.remove(tab)
        address = tab.page.url
        tab.page.close()
        self.tabs.append(self.tabs[0].another_tab(address))

    def restart(self, tab):
        self.server.stop()
        for action in self.random.sample([self.type, self.send, self.switch], 2):
            action(tab)
        self.server.start()

    def run(self, steps):
        quick = [self.type, self.send, self.send_badly, self.send_again, self.switch]
        actions = self.random.choices([*quick, self.switch_slowly, self.take_other_draft], k=steps)
        for slow in (self.reload, self.restart, *[self.reload, self.reopen] * (steps // 20)):
            actions.insert(self.random.randrange(steps // 4, steps), slow)
        for action in actions:
            tab = self.random.choice(self.tabs)
            print(f"tab {self.tabs.index(tab)}: {action.__name__} from w{len(self.typed)}")
            action(tab)
            if self.random.random() < 0.7 and tab in self.tabs:
                wait_for_requests(tab)

    def places_of_words(self):
        """Returns, by word, each chat that has it in a message or offers it as a draft."""
        for tab in self.tabs:
            wait_for_requests(tab)
            tab.page.goto("about:blank")
        tab = self.tabs[0].another_tab(self.server.url)
        store, places = self.server.app.store, defaultdict(list)
        chats = store.recent(ME, 99)
        for chat in chats:
            for message in store.tree(chat).messages():
                for word in message.text.split():
                    places[word].append(chat.id)
        for chat_id in [NEW, *(chat.id for chat in chats)]:
            if chat_id != NEW:
                tab.page.locator(f"#chat-list a[href$='{chat_id}']").click()
                expect(tab.page.locator("#scroller")).not_to_have_attribute("inert", "")
            wait_for_requests(tab)
            while tab.button("Move it here").is_visible():
                self.take_other_draft(tab)
                wait_for_requests(tab)
            for word in tab.box.input_value().split():
                places[word].append(chat_id)
        return places


def wait_for_requests(tab):
    tab.page.wait_for_function("() => network.pending === 0")


@pytest.mark.parametrize(("seed", "steps"), [(0, 12), *(long(seed, 40) for seed in LONG_SEEDS)])
def test_no_word_is_lost_doubled_or_misplaced(make_app, launcher, models_dir, visit, seed, steps):
    with RestartableServer(make_app, launcher, models_dir) as server:
        for title in ("First", "Second"):
            stored_chat(server.app.store, ["Hi", "Yes?"], title)
        session = Session(server, visit(server.url, is_open=False), seed)
        session.run(steps)
        places = session.places_of_words()
    assert launcher.requests
    for word, (chat_id, older_chats) in session.typed.items():
        assert len(places[word]) == 1, word
        if chat_id == NEW:
            assert places[word][0] not in older_chats, word
        else:
            assert places[word] == [chat_id], word
