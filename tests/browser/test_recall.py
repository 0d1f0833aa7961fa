import pytest
from playwright.sync_api import expect

from modules.owners import LOCAL_OWNER as ME

from ..chat.test_recall import FACT, QUESTION, first_id, long_chat


@pytest.mark.long
def test_a_recalled_source_leads_to_its_message_or_says_that_it_is_gone(app, url, visit):
    chat = long_chat(app)
    tab = visit(f"{url}?chat={chat.id}")
    tab.submit(QUESTION)
    source = tab.button("1 earlier message You")
    source.click()
    sheet = tab.page.get_by_role("dialog", name="Recalled from earlier in this chat")
    expect(sheet).to_contain_text(FACT)
    tab.link("Show the message").click()
    expect(sheet).to_be_hidden()
    expect(tab.page.locator(".message-body", has_text=FACT)).to_be_in_viewport()

    app.editor.delete(ME, chat.id, first_id(chat))
    tab.go(f"{url}?chat={chat.id}")
    source.click()
    expect(sheet).to_contain_text("This message has since been edited or deleted.")
