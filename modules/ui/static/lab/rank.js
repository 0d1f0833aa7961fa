// The Rank tab's keys, and its scrolling to each new pair.

// Nobody reads a pair in less time, so an earlier key is the second half of a double press.
const MIN_KEY_GAP_MS = 400;

let lastKeyAt = Number.NEGATIVE_INFINITY;

addEventListener("keydown", (event) => {
  const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
  const isTyping = event.target.matches("textarea, input:not([type=radio], [type=checkbox])");
  if (hasModifier || isTyping || event.repeat) return;
  const button = document.getElementById(`key-${event.key.toLowerCase()}`);
  if (!button?.checkVisibility() || event.timeStamp - lastKeyAt < MIN_KEY_GAP_MS) return;
  lastKeyAt = event.timeStamp;
  button.click();
});

addEventListener("click", ({ target }) => {
  if (!target.closest("#pick-buttons button")) return;
  const picking = document.getElementById("picking");
  if (picking.getBoundingClientRect().top < 0) picking.scrollIntoView();
});
