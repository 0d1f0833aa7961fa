"""How rendered Markdown lies on the page."""

import pytest
from playwright.sync_api import expect

from .tab import PHONE

REPLY = r"""1945. **注意：**请先保存。

998. The widest

999. numbers

1000. of a list

| Formula | Note |
|---|---|
| $P(A | B) = |x|$ | one<br>two |

So $$x = \$8$$ in all.

```python title=a/very/long/path/that/does/not/fit/on/a/phone/at/all/main.py
print(1)
```"""
# A marker has no box that a script can measure, so a copy of it stands in.
SPARE_PIXELS = """list => {
  const copy = Object.assign(document.createElement("span"), { textContent: "1000. " });
  copy.style.cssText = "white-space: pre; font-variant-numeric: tabular-nums";
  list.lastElementChild.append(copy);
  const spare = parseFloat(getComputedStyle(list).paddingLeft) - copy.offsetWidth;
  copy.remove();
  return spare;
}"""


@pytest.mark.long
def test_numbers_read_whole_on_a_phone(url, visit, launcher):
    launcher.script = [REPLY]
    tab = visit(url, *PHONE, by_touch=True)
    tab.send("When?")
    expect(tab.bodies.last).to_contain_text("1945. 注意：")
    assert tab.bodies.last.locator("ol").evaluate(SPARE_PIXELS) >= 0
