// Says at the top of the page that the database is damaged.

import { byId, make } from "./dom.js";
import { get } from "./server.js";

const ASK_AGAIN_MS = 1000;

const notice = make("p", { id: "storage-problem", className: "problem", role: "alert" });

/** Asks the server, and goes on asking for as long as it is checking the database. */
async function showProblem() {
  const { problem, isChecking } = await get("storage").catch(() => ({}));
  if (problem) {
    notice.textContent = problem;
    byId("top-bar").after(notice);
  } else if (isChecking) {
    setTimeout(showProblem, ASK_AGAIN_MS);
  } else if (isChecking === false) {
    notice.remove();
  }
}

export function watchStorage() {
  showProblem();
  addEventListener("focus", showProblem);
}
