// The buttons in Settings that export a person's chats as training data.

import { byId, showText } from "../dom.js";
import { download } from "../server.js";

export function startTrainingExports() {
  const problem = byId("training-data-problem");
  for (const button of byId("training-data").querySelectorAll("button")) {
    button.onclick = () => {
      showText(problem, "");
      download("training/export", { form: button.value }).catch((error) =>
        showText(problem, error.message),
      );
    };
  }
}
