// A browser drops the focus when its control is removed, hidden or disabled, as after Delete.

const OUT_OF_REACH = ":disabled, [hidden], dialog:not([open])";

/** Calls `recover` whenever that has happened, and nothing else has taken the focus. */
export function onFocusLost(recover) {
  let focused = null;
  addEventListener("focusin", ({ target }) => {
    focused = target;
  });
  const check = () => {
    if (!focused || (focused.isConnected && !focused.closest(OUT_OF_REACH))) return;
    const isLost = [focused, document.body].includes(document.activeElement);
    focused = null;
    if (isLost) recover();
  };
  const attributeFilter = ["disabled", "hidden", "open"];
  const changes = { subtree: true, childList: true, attributeFilter };
  new MutationObserver(check).observe(document.body, changes);
}
