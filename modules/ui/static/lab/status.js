// The top bar's note that the Lab is using the computer.

import { href } from "../address.js";
import { byId, showText } from "../dom.js";
import { modelLabel } from "../model-labels.js";

/** Returns a sentence, or none, for the notice about the loaded model. */
export function displacedModelNote(job) {
  if (!job?.displacedModel) return [];
  const name = modelLabel(job.displacedModel);
  return [`The Lab has loaded another model, which answers chats until ${name} is back.`];
}

/** `job` is null while the Lab is idle. It has a `tab` only for the person who started it. */
export function showLabStatus(job) {
  const note = byId("lab-status");
  showText(note, job && `The Lab is ${job.activity}`);
  note.title = "Replies are slower meanwhile.";
  if (job?.tab) note.href = href({ lab: job.tab });
  else note.removeAttribute("href");
  if (job?.tab) dispatchEvent(new CustomEvent("lab-job", { detail: job.tab }));
}
