// Edits a message in place. What is typed is remembered until the server has it.

import { fromTemplate, growWithText, isComposing, isPlainEnter, showText } from "./dom.js";
import { recall, remember } from "./memory.js";

const keyOf = ({ chatId, id }) => `edit.${chatId}.${id}`;

export const hasUnsavedEdit = (message) => recall(keyOf(message)) !== null;

/** `onSubmit` gets "revise" or "resend", and the text. Returns the form. */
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
    remember(keyOf(message), null);
    putAside();
  };

  resend.hidden = isReply;
  save.classList.toggle("primary", isReply);
  box.value = recall(keyOf(message)) ?? message.text;
  box.oninput = () => {
    remember(keyOf(message), box.value);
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
    save.disabled = resend.disabled = true;
    try {
      await onSubmit(action, box.value);
      close();
    } catch (error) {
      showText(form.querySelector(".problem"), error.message);
      save.disabled = resend.disabled = false;
    }
  };
  requestAnimationFrame(() => growWithText(box));
  return form;
}
