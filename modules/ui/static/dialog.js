// Modal dialogs: a question, or a sheet to read.

import { byId, showText } from "./dom.js";

/**
 * `name` adds a text field with that value. `onConfirm` gets the field's text; if it throws, the
 * dialog stays open and shows the error, with the error's `action` as the new button label.
 */
export function ask({ title, explanation, action, name, isSecret, onConfirm }) {
  const dialog = byId("dialog");
  const [input, problem] = ["input", ".problem"].map((part) => dialog.querySelector(part));
  const [cancel, confirm] = dialog.querySelectorAll("button");
  const reset = () => {
    confirm.textContent = action;
    showText(problem, "");
  };

  byId("dialog-title").textContent = title;
  showText(dialog.querySelector(".explanation"), explanation);
  input.hidden = name === undefined;
  Object.assign(input, { value: name ?? "", type: isSecret ? "password" : "text", ariaLabel: isSecret ? "Key" : "Name" });
  dialog.onclose = () => dialog.open || (input.value = "");
  input.oninput = reset;
  cancel.onclick = () => dialog.close();
  dialog.querySelector("form").onsubmit = async (event) => {
    event.preventDefault();
    try {
      await onConfirm(input.value, confirm.textContent);
      dialog.close();
    } catch (error) {
      showText(problem, error.message);
      confirm.textContent = error.action ?? action;
    }
  };
  reset();
  dialog.showModal();
  input.select();
}

export function showSheet(title, ...content) {
  const sheet = byId("sheet");
  byId("sheet-title").textContent = title;
  byId("sheet-body").replaceChildren(...content.filter(Boolean));
  sheet.querySelector(".close").onclick = () => sheet.close();
  sheet.onmousedown = ({ target }) => target === sheet && sheet.close();
  if (!sheet.open) sheet.showModal();
}
