// Builds the page's parts and connects them.

import { CharacterPicker } from "./character-picker.js";
import { ChatList, chatUrl } from "./chat-list.js";
import { Controls } from "./controls.js";
import { Conversation } from "./conversation.js";
import { byId, isComposing, showText } from "./dom.js";
import { ModelBar } from "./model-bar.js";
import { closeCoveringPanels, startPanels, startThemeSwitch } from "./panels.js";
import { SamplingPanel } from "./sampling-panel.js";
import { get, post } from "./server.js";

const SAVE_SETTINGS_MS = 250;
const RETRY_MS = 1500;

class Page {
  #saveTimers = new Map();

  constructor(controls, library) {
    this.sampling = new SamplingPanel(controls, library, (settings) => this.saveSettings(settings));
    this.conversation = new Conversation(() => this.sampling.settings, {
      onShown: (chat) => this.chatShown(chat),
      onActivity: () => this.refreshLists(),
    });
    this.models = new ModelBar(controls, (length) => this.conversation.setContextLength(length));
    this.characters = new CharacterPicker(controls, {
      onChoose: (character) => this.chooseCharacter(character),
      onProblem: (text) => this.conversation.showProblem(text),
    });
    this.chats = new ChatList({
      onOpen: (id) => this.go(id),
      onDeleted: (id) => id === this.conversation.id && this.go(null),
    });
    this.characters.setChoices(library.characters);
  }

  listen() {
    byId("new-chat").onclick = () => this.go(null);
    addEventListener("popstate", () => this.openAddress());
    addEventListener("focus", () => this.catchUp());
    document.addEventListener("visibilitychange", () => document.hidden || this.catchUp());
    addEventListener("keydown", (event) => {
      const isTaken = event.defaultPrevented || event.target.closest?.("dialog, [role=combobox]");
      if (event.key !== "Escape" || isTaken || isComposing(event)) return;
      if (!closeCoveringPanels()) this.conversation.stop();
    });
  }

  async go(chatId) {
    if (chatUrl(chatId) !== location.href) history.pushState(null, "", chatUrl(chatId));
    closeCoveringPanels();
    await this.openAddress();
  }

  async openAddress() {
    const { conversation } = this;
    const { chat: id, character } = Object.fromEntries(new URL(location).searchParams);
    try {
      if (!id) conversation.startNew(character ? await get("character", { name: character }) : null);
      const chat = id ? await conversation.open(id) : {};
      if (chat) await this.sampling.use(chat.settings);
    } catch (error) {
      if (!error.code) this.showAddress(conversation);
      else if (id) conversation.startNewInPlaceOf(id);
      else conversation.startNew(null);
      if (error.code) await this.sampling.use();
      conversation.showProblem(error.message);
    }
    conversation.focus();
  }

  showAddress({ id, character }) {
    history.replaceState(null, "", chatUrl(id, character?.id));
  }

  /** A chat keeps its character, so choosing another starts a new one. */
  chooseCharacter(character) {
    if (this.conversation.id) history.pushState(null, "", chatUrl(null));
    this.conversation.startNew(character);
    this.conversation.focus();
  }

  chatShown({ id, title, character }) {
    this.showAddress({ id, character });
    document.title = title ? `${title} · Inglenook` : "Inglenook";
    this.chats.markCurrent(id);
    this.characters.show(character?.id ?? null);
  }

  saveSettings(settings) {
    const { id } = this.conversation;
    if (!id) return;
    const save = () => this.reporting(post(`chats/${id}/settings`, { settings }));
    clearTimeout(this.#saveTimers.get(id));
    this.#saveTimers.set(id, setTimeout(save, SAVE_SETTINGS_MS));
  }

  refreshLists() {
    return this.reporting(Promise.all([this.models.refresh(), this.chats.refresh()]));
  }

  /** Files and other tabs may have changed while this one was in the background. */
  async catchUp() {
    const library = await get("library").catch(() => null);
    if (!library) return this.models.refresh();
    this.sampling.setLibrary(library);
    this.characters.setChoices(library.characters);
    await Promise.all([this.refreshLists(), this.reporting(this.conversation.refresh())]);
  }

  reporting(promise) {
    return promise.catch((error) => this.conversation.showProblem(error.message));
  }
}

async function firstAnswer() {
  for (;;) {
    try {
      return await get("library");
    } catch (error) {
      showText(byId("composer-problem"), `${error.message} Trying again…`);
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
}

export async function start(askGradioToCollect) {
  startThemeSwitch();
  startPanels();
  const page = new Page(new Controls(askGradioToCollect), await firstAnswer());
  await Promise.all([page.openAddress(), page.refreshLists()]);
  page.listen();
  document.body.dataset.ready = "";
  page.conversation.focus();
}
