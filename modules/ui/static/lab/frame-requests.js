// Sends Gradio's requests through the page, which names their owner, asks for the password again
// and shows failures. Left to itself, Gradio would reload the frame when the server is back.

const NO_UPDATES = { data: [] };

function triggerOf(body) {
  const id = JSON.parse(body).trigger_id;
  return window.gradio_config.components.find((component) => component.id === id);
}

export function sendThrough(host) {
  const ownFetch = window.fetch;
  // One call at a time, so that an older answer never replaces a newer one.
  let lastCall = Promise.resolve();

  function callHandler(address, body) {
    const trigger = triggerOf(body);
    if (trigger?.type === "timer" && !frameElement.checkVisibility()) return NO_UPDATES;
    const isAction = trigger?.type === "button" && trigger.props.elem_id !== "tab-shown";
    const options = { method: "POST", headers: { "Content-Type": "application/json" }, body };
    lastCall = lastCall.then(() => host.send(address, options, isAction)).catch(() => NO_UPDATES);
    return lastCall;
  }

  async function upload(address, body) {
    host.showProblem("");
    // The id is for a progress bar whose route is closed.
    address.search = "";
    try {
      return Response.json(await host.send(address, { method: "POST", body }, false));
    } catch (error) {
      return new Response(error.message, { status: 400 });
    }
  }

  window.fetch = async (resource, options) => {
    const address = new URL(resource.url ?? resource, document.baseURI);
    const [, path] = address.pathname.split("/gradio_api/");
    if (path === "run/predict") return Response.json(await callHandler(address, options.body));
    if (path === "upload") return upload(address, options.body);
    if (path === "upload_progress") return new Response("");
    return ownFetch(resource, options);
  };
}
