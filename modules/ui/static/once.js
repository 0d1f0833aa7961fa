// Makes each action happen once, whether it is double-clicked or sent again after a lost answer.

// By address: the newest request whose answer has not arrived.
const unanswered = new Map();

// crypto.randomUUID is missing on a page that is served over plain HTTP.
const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/**
 * Calls `send` with an idempotency key. A request that repeats the last one to its address shares
 * that one's answer while it is on its way, and its key if the answer was lost.
 */
export function once(address, body, send) {
  const last = unanswered.get(address);
  const request = last?.body === body ? last : { body, key: newKey() };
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
    if (isAnswered && unanswered.get(address) === request) unanswered.delete(address);
  }
}

/** Drops the second click of a double click on any button, unless it has `data-repeats`. */
export function ignoreDoubleClicks() {
  const guard = (event) => {
    if (event.detail < 2 || !event.target.closest?.("button:not([data-repeats])")) return;
    event.preventDefault();
    event.stopPropagation();
  };
  addEventListener("click", guard, { capture: true });
}
