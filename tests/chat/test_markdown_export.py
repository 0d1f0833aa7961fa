import pytest
from markdown_it import MarkdownIt

from modules.chat.markdown_export import as_markdown

from ..support.chatting import ME, stored_chat


@pytest.mark.parametrize(
    ("text", "ending"),
    [
        ("```python\nprint(", "\n```"),
        ("````\n```\ncode\n", "````"),
        ("~~~\n```", "\n~~~"),
        ("<!-- a remark", "\n-->"),
        ("<script>\nlet a", "\n</script>"),
        ("```\nwhole\n```", ""),
        ("1. A step\n   ```\n   it ends with its list", ""),
        ("Write ``` to start code", ""),
    ],
)
def test_what_was_cut_off_is_closed_before_the_next_message(app, text, ending):
    exported = as_markdown(app.chats.export(ME, stored_chat(app.store, ["Hi", text, "Next"])))
    assert f"\n\n{text}{ending}\n\n## You" in exported
    assert MarkdownIt().render(exported).endswith("<h2>You</h2>\n<p>Next</p>\n")
