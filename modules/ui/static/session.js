// Whom this tab acts for. When their session ends, it asks for the password in place, so nothing is lost.

import { byId, showText } from "./dom.js";

let visitor = null;
let asking = null;

export const actFor = (who) => (visitor = who);

/** Another tab may sign in someone else, whom this one must not write for. */
export const sessionHeaders = () => (visitor ? { "X-Inglenook-Owner": visitor.owner } : {});

export const toSignInPage = () => location.replace(location.pathname);

export function signInAgain() {
  if (!visitor?.name) return new Promise(() => location.reload());
  return (asking ??= new Promise(askForPassword).finally(() => (asking = null)));
}

function askForPassword(resolve) {
  const dialog = byId("sign-in-again");
  const [form, problem] = ["form", ".problem"].map((part) => dialog.querySelector(part));
  form.elements.name.value = byId("signed-out-name").textContent = visitor.name;
  form.querySelector("[type=button]").onclick = toSignInPage;
  dialog.onclose = () => dialog.showModal();
  form.onsubmit = async (event) => {
    event.preventDefault();
    const request = { method: "POST", body: new URLSearchParams(new FormData(form)), redirect: "manual" };
    const answer = await fetch(new URL("sign-in", document.baseURI), request).catch(() => null);
    if (answer?.type !== "opaqueredirect") {
      const page = new DOMParser().parseFromString((await answer?.text()) ?? "", "text/html");
      return showText(problem, page.querySelector("[role=alert]")?.textContent ?? "Inglenook is not answering.");
    }
    dialog.onclose = null;
    dialog.close();
    form.reset();
    resolve();
  };
  showText(problem, "");
  dialog.showModal();
}
