// Edits a message in place. What is typed is remembered until the server has it.

import { fromTemplate, growWithText, isComposing, isPlainEnter, showText } from "./dom.js";
import { editOf, keepEdit } from "./edit-drafts.js";

/** `onSubmit` gets "revise" or "resend", the text, and the text that it was based on. Returns the form. */
export function messageEditor(message, { onSubmit, onClose }) {
  const form = fromTemplate("editor");
  const box = form.querySelector("textarea");
  const [cancel, save, resend] = form.querySelectorAll("button");
  const isReply = message.role === "assistant";
  const putAside = () => {
    form.remove();
    onClose();
  };
  const close = () => {
    keepEdit(message, null);
    putAside();
  };

  resend.hidden = isReply;
  save.classList.toggle("primary", isReply);
  const { text, basedOn = message.text } = editOf(message) ?? { text: message.text };
  box.value = text;
  box.oninput = () => {
    keepEdit(message, { text: box.value, basedOn });
    growWithText(box);
  };
  box.onkeydown = (event) => {
    if (isPlainEnter(event)) (isReply ? save : resend).click();
    else if (event.key === "Escape" && !isComposing(event)) putAside();
    else return;
    event.preventDefault();
  };
  cancel.onclick = close;
  form.onsubmit = async (event) => {
    event.preventDefault();
    const action = event.submitter.value;
    if (action === "revise" && box.value === message.text) return close();
    if (box.readOnly) return;
    // The editor closes with the answer, and would take along what was typed until then.
    box.readOnly = true;
    try {
      await onSubmit(action, box.value, basedOn);
      close();
    } catch (error) {
      showText(form.querySelector(".problem"), error.message);
      box.readOnly = false;
    }
  };
  requestAnimationFrame(() => growWithText(box));
  return form;
}
