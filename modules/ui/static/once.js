// Makes each action happen once, whether it is double-clicked or sent again after a lost answer.

import { isTouchScreen } from "./dom.js";

// Steppers, toggles and the buttons of menus are meant to be pressed again at once.
const REPEATS = "[data-repeats], [data-fold], [aria-pressed], [aria-expanded], [aria-haspopup]";
const DOUBLE_KEY_MS = 500;
const DOUBLE_TAP_MS = 300;
const SAME_SPOT_PIXELS = 20;
// After this long, the same request is a new action, and not another try at the lost one.
const RETRY_WINDOW_MS = 60_000;

// By address: the newest request whose answer has not arrived.
const unanswered = new Map();

// crypto.randomUUID is missing on a page that is served over plain HTTP.
export const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/**
 * Calls `send` with an idempotency key. A request that repeats the last one to its address shares
 * that one's answer while it is on its way, and its key if the answer was lost.
 */
export function once(address, body, send) {
  const last = unanswered.get(address);
  const isRepeat = last && last.body === body && (last.answer || Date.now() < last.expiresAt);
  const request = isRepeat ? last : { body, key: newKey() };
  unanswered.set(address, request);
  request.answer ??= awaitAnswer(address, request, send);
  return request.answer;
}

async function awaitAnswer(address, request, send) {
  let isAnswered = true;
  try {
    return await send(request.key);
  } catch (error) {
    // Only a refusal from the server has a code.
    isAnswered = Boolean(error.code);
    throw error;
  } finally {
    request.answer = null;
    request.expiresAt = Date.now() + RETRY_WINDOW_MS;
    if (isAnswered && unanswered.get(address) === request) unanswered.delete(address);
  }
}

/** Marks a button as one that is meant to be pressed again at once, and returns it. */
export function repeating(button) {
  button.dataset.repeats = "";
  return button;
}

/**
 * Drops the second half of a double click, a double tap or a doubled Enter. It may have landed on
 * whatever the first half put in the button's place. Buttons that match REPEATS are left alone.
 */
export function ignoreDoublePresses() {
  let last = null;
  const reset = () => {
    last = null;
  };
  const guard = (event) => {
    if (!event.isTrusted) return;
    const button = event.target.closest?.("button");
    const press = { event, button, isSingle: Boolean(button) && !button.matches(REPEATS) };
    if (last && (last.isSingle || press.isSingle) && isSecondHalf(last, press)) {
      event.preventDefault();
      event.stopPropagation();
      if (event.type === "click") last = { ...last, event };
    } else if (event.type === "click") {
      last = press;
    }
  };
  const onKey = (event) => {
    if (!["Enter", " "].includes(event.key)) {
      reset();
    } else if (event.repeat && last?.isSingle) {
      // A key that is held down would press whatever got the focus next.
      event.preventDefault();
      event.stopPropagation();
    }
  };
  // Before its click, a press already moves the focus, and closes a sheet if it lands beside one.
  addEventListener("mousedown", guard, { capture: true });
  addEventListener("click", guard, { capture: true });
  addEventListener("keydown", onKey, { capture: true });
  addEventListener("input", reset, { capture: true });
}

function isSecondHalf(first, second) {
  const [before, now] = [first.event, second.event];
  const elapsed = now.timeStamp - before.timeStamp;
  // The clicks of a key have no count.
  if (now.detail === 0) {
    return before.detail === 0 && first.button === second.button && elapsed < DOUBLE_KEY_MS;
  }
  // Some browsers count no taps, and others count those on two buttons that are far apart.
  const isQuick = now.detail > 1 || (isTouchScreen() && elapsed < DOUBLE_TAP_MS);
  const distance = Math.hypot(now.clientX - before.clientX, now.clientY - before.clientY);
  return isQuick && distance < SAME_SPOT_PIXELS;
}
