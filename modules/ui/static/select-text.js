// Shows a search hit in a text box.

/** Selects a range such as "120-128" in a textarea, and scrolls it to the middle. */
export function selectRange(box, range) {
  const [start, end] = range.split("-").map(Number);
  const text = box.value;
  // Browsers do not scroll to a selection, so the text before it is measured.
  box.value = text.slice(0, end);
  const overflow = box.scrollHeight - box.clientHeight;
  box.value = text;
  box.setSelectionRange(start, end);
  box.scrollTop = overflow > 0 ? overflow + box.clientHeight / 2 : 0;
}
