// One message in the transcript.

import {
  copyText,
  count,
  describeProgress,
  fromTemplate,
  growWithText,
  isComposing,
  isPlainEnter,
  morphChildren,
  shortName,
  showText,
} from "./dom.js";
import { recall, remember } from "./memory.js";

/** The server's HTML is safe: see markdown.py. */
function parseBlock(html) {
  const holder = document.createElement("template");
  holder.innerHTML = html;
  return holder.content.firstElementChild;
}

export class MessageView {
  element = fromTemplate("message");
  message = null;
  #body = this.#part(".message-body");
  #actions;

  /** `actions` has `retry(id)`, `edit(id, text)` and `showVersion(id)`. */
  constructor(actions) {
    this.#actions = actions;
    this.element.addEventListener("click", ({ target, detail: clicks }) => {
      if (clicks < 2 || target.dataset.action !== "retry") this.#act(target);
    });
  }

  show(message, characterName) {
    const previous = this.message;
    this.message = message = { versions: [], ...previous, ...message };
    const { role, state, text, blocks, details } = message;
    Object.assign(this.element.dataset, { role, state });

    const speaker = this.#part(".speaker");
    speaker.textContent = role === "user" ? "You" : (characterName ?? "Assistant");
    speaker.classList.toggle("for-screen-readers", role === "user" || !characterName);
    if (state !== "streaming" && (previous?.state !== state || previous.text !== text)) {
      morphChildren(this.#body, blocks?.map(parseBlock) ?? [new Text(text)]);
    }
    if (state !== "streaming" || !previous) this.#showProgress(null);
    showText(this.#part(".ending"), details.ending ?? (state === "stopped" && "Stopped."));
    this.#part("[data-action=copy]").hidden = !text;
    this.#part("[data-action=edit]").hidden = role !== "user";
    this.#part("[data-action=retry]").hidden = !message.canRetry || state === "streaming";
    this.#showVersions();
    this.#showStats();
    if (role === "user" && !previous && recall(this.#editKey) !== null) this.#openEditor();
  }

  grow({ kept, blocks, progress, details }) {
    morphChildren(this.#body, blocks.map(parseBlock), kept);
    Object.assign(this.message.details, details);
    this.#showProgress(progress);
    this.#showStats();
  }

  markContextStart(isStart) {
    this.#part(".cut-mark").hidden = !isStart;
  }

  get #editKey() {
    return `edit.${this.message.chatId}.${this.message.id}`;
  }

  #part(selector) {
    return this.element.querySelector(selector);
  }

  #showProgress(progress) {
    const waiting = this.#part(".waiting");
    waiting.hidden = this.message.state !== "streaming" || this.#body.hasChildNodes();
    waiting.textContent = progress ? describeProgress(progress) : "";
  }

  #showVersions() {
    const { id, versions } = this.message;
    const [previous, label, next] = this.#part(".versions").children;
    const position = versions.indexOf(id) + 1;
    this.#part(".versions").hidden = versions.length < 2;
    label.textContent = `${position}/${versions.length}`;
    previous.disabled = position === 1;
    next.disabled = position === versions.length;
  }

  #showStats() {
    const { model, sampling, tokens_per_second: speed, ...tokens } = this.message.details;
    const stats = this.#part(".stats");
    const rate = speed && `${speed.toFixed(speed < 100 ? 1 : 0)} tok/s`;
    showText(stats, [rate, model && shortName(model)].filter(Boolean).join(" · "));
    if (!sampling) return;
    stats.title =
      `${count(tokens.completion_tokens)} tokens after a prompt of ${count(tokens.prompt_tokens)}` +
      ` (${count(tokens.cached_tokens)} cached). Seed ${sampling.seed}.`;
  }

  #act(button) {
    const { id, text, versions } = this.message;
    const neighbour = (step) => versions[versions.indexOf(id) + step];
    const handlers = {
      copy: () => copyText(text, button),
      "copy-code": () => copyText(button.closest(".code").querySelector("code").textContent, button),
      edit: () => this.#openEditor().focus(),
      retry: () => this.#actions.retry(id),
      previous: () => this.#actions.showVersion(neighbour(-1)),
      next: () => this.#actions.showVersion(neighbour(+1)),
    };
    handlers[button.dataset.action]?.();
  }

  #openEditor() {
    const form = fromTemplate("editor");
    const box = form.querySelector("textarea");
    const [cancel, resend] = form.querySelectorAll("button");
    const close = () => {
      remember(this.#editKey, null);
      form.remove();
      this.#part("[data-action=edit]").focus();
    };
    box.value = recall(this.#editKey) ?? this.message.text;
    box.oninput = () => {
      remember(this.#editKey, box.value);
      growWithText(box);
    };
    box.onkeydown = (event) => {
      if (isPlainEnter(event)) resend.click();
      else if (event.key === "Escape" && !isComposing(event)) close();
      else return;
      event.preventDefault();
    };
    cancel.onclick = close;
    form.onsubmit = async (event) => {
      event.preventDefault();
      resend.disabled = true;
      try {
        await this.#actions.edit(this.message.id, box.value);
        close();
      } catch (error) {
        showText(form.querySelector(".problem"), error.message);
        resend.disabled = false;
      }
    };
    this.#body.after(form);
    requestAnimationFrame(() => growWithText(box));
    return box;
  }
}
