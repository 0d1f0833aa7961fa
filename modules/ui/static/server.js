// Calls to the page's routes. URLs are relative, so they follow any base path.

import { once } from "./once.js";
import { sessionHeaders, signInAgain } from "./session.js";

export const NOT_ANSWERING = "Inglenook is not answering. Check that it is still running.";

export function url(path, query = {}) {
  const address = new URL(`page/${path}`, document.baseURI);
  for (const [name, value] of Object.entries(query)) {
    if (value != null) address.searchParams.set(name, value);
  }
  return address;
}

const refusal = ({ message, code, param }) => Object.assign(new Error(message), { code, param });

/** A browser's own words for a broken connection, such as "network error", explain nothing. */
const explaining = (promise, signal) =>
  promise.catch((error) => {
    throw signal?.aborted ? error : new Error(NOT_ANSWERING);
  });

export async function request(address, options) {
  const headers = { ...options.headers, ...sessionHeaders() };
  const response = await explaining(fetch(address, { ...options, headers }), options.signal);
  if (response.ok) return response;
  if (response.status === 401) return signInAgain().then(() => request(address, options));
  const { error } = await response.json().catch(() => ({}));
  throw refusal(error?.message ? error : { message: error ?? `The server answered with status ${response.status}.` });
}

export const call = async (address, options) => (await request(address, options)).json();

const callWithKey = (address, options, key) => call(address, { ...options, headers: { ...options.headers, "Idempotency-Key": key } });

export function act(address, options) {
  if (options.signal) return call(address, options);
  return once(address.href, options.body, (key) => callWithKey(address, options, key));
}

function posting(body) {
  if (body instanceof FormData || body instanceof Blob) return { method: "POST", body };
  const headers = { "Content-Type": "application/json" };
  return { method: "POST", headers, body: JSON.stringify(body) };
}

export const get = (path, query) => call(url(path, query), {});
export const post = (path, body = {}, query = {}, signal = null) => act(url(path, query), { ...posting(body), signal });
/** For a caller that keeps the idempotency key itself, so that it outlasts a reload. */
export const postWithKey = (path, body, key) => callWithKey(url(path), posting(body), key);
export const remove = (path, query) => act(url(path, query), { method: "DELETE" });

/** The events that answer a POST, which EventSource cannot send. */
export async function* events(path, body, signal) {
  const response = await request(url(path), { ...posting(body), signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  const read = () => explaining(reader.read(), signal);
  let rest = "";
  for (let chunk = await read(); !chunk.done; chunk = await read()) {
    const whole = (rest + chunk.value).split("\n\n");
    rest = whole.pop();
    for (const event of whole.map((text) => JSON.parse(text.slice("data:".length)))) {
      if (event.error) throw refusal(event.error);
      yield event;
    }
  }
}

/** Fetched first, so that a refusal is shown in words instead of being saved as the file. */
export async function download(path, query, body) {
  const response = await request(url(path, query), body ? posting(body) : {});
  const name = decodeURIComponent(response.headers.get("Content-Disposition").split("''")[1]);
  const href = URL.createObjectURL(await response.blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
