// Calls to the page's routes. URLs are relative, so they follow any base path.

export const NOT_ANSWERING = "Inglenook is not answering. Check that it is still running.";

export const url = (path) => new URL(`page/${path}`, document.baseURI);

async function call(method, path, body) {
  let response;
  try {
    response = await fetch(url(path), {
      method,
      headers: { "Content-Type": "application/json" },
      body: body && JSON.stringify(body),
    });
  } catch {
    throw new Error(NOT_ANSWERING);
  }
  if (response.ok) return response.json();
  const { error } = await response.json().catch(() => ({}));
  const message = error?.message ?? `The server answered with status ${response.status}.`;
  throw Object.assign(new Error(message), { code: error?.code });
}

export const get = (path, query) =>
  call("GET", query ? `${path}?${new URLSearchParams(query)}` : path);
export const post = (path, body = {}) => call("POST", path, body);
export const remove = (path) => call("DELETE", path);
