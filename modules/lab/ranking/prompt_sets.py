"""Each owner's saved sets of prompts, and the text in which they are edited."""

import re
from collections.abc import Sequence

from ...errors import AlreadyExists, BadInput, NotFound, StaleSave
from ...owners import Owner
from .records import PromptSet, RankingStore

MAX_NAME_CHARACTERS = 60
MAX_PROMPTS = 50
MAX_PROMPT_CHARACTERS = 20_000
SEPARATOR = re.compile(r"^[ \t]*---[ \t]*$", re.MULTILINE)

STARTER_ID = "starter"
STARTER = PromptSet(
    name="Everyday",
    prompts=(
        "Explain to a ten-year-old why the sea is salty, in one short paragraph.",
        "Write a short, friendly email that tells my landlord that the heating has been broken "
        "since Monday.",
        "Write the opening paragraph of a story about a night-bus driver who finds something left "
        "on a seat.",
        "I have eggs, rice, half a cabbage and twenty minutes. What should I cook?",
        "A shirt costs 40 after a discount of 20%. What did it cost before? Show your working.",
        "Write a Python function that returns the second largest distinct number in a list.",
        "Suggest five names for a bicycle repair shop, each with a one-line slogan.",
        "You are a weary innkeeper, and I have just walked in from a storm with no money. Greet "
        "me, and stay in character.",
    ),
)


def parse_prompts(text: str) -> tuple[str, ...]:
    """Splits a text at lines of three dashes or, if it has none, at every line."""
    text = text.replace("\r\n", "\n")
    parts = SEPARATOR.split(text) if SEPARATOR.search(text) else text.split("\n")
    return tuple(dict.fromkeys(part.strip() for part in parts if part.strip()))


def format_prompts(prompts: Sequence[str]) -> str:
    if any("\n" in prompt for prompt in prompts):
        return "".join(f"{prompt}\n---\n" for prompt in prompts)
    return "\n".join(prompts)


class PromptSets:
    """Finds, saves and deletes prompt sets. An owner who has none has the starter set."""

    def __init__(self, store: RankingStore) -> None:
        self._store = store

    def all(self, owner: Owner) -> dict[str, PromptSet]:
        return self._store.sets.all(owner) or {STARTER_ID: STARTER}

    def get(self, owner: Owner, set_id: str) -> PromptSet:
        prompt_set = self.all(owner).get(set_id)
        if prompt_set is None:
            raise NotFound("That prompt set has been deleted. Choose another.")
        return prompt_set

    def save(self, owner: Owner, edited: PromptSet, set_id: str = "", revision: str = "") -> str:
        """Saves a new set, or a change to this revision of one. Returns its id."""
        _check(edited)
        with self._store.transaction():
            sets = self.all(owner)
            stored = sets.get(set_id)
            if stored and stored.revision not in (revision, edited.revision):
                if stored.name == edited.name:
                    raise StaleSave(
                        "This set has been changed elsewhere. Give yours another name to keep both."
                    )
                stored = None
            for other_id, other in sets.items():
                is_replaced = stored and other_id == set_id
                if other.name.casefold() == edited.name.casefold() and not is_replaced:
                    raise AlreadyExists(f"You already have a prompt set named {other.name}.")
            if STARTER_ID in sets:  # it may not be stored yet
                self._store.sets.add_once(owner, STARTER_ID, STARTER)
            if stored is None:
                return self._store.sets.add(owner, edited)
            self._store.sets.save(owner, set_id, edited)
            return set_id

    def delete(self, owner: Owner, set_id: str) -> None:
        """Deletes a set with its replies and picks."""
        store = self._store
        with store.transaction():
            store.sets.delete(owner, set_id)
            store.runs.delete(owner, set_id)
            store.replies.delete_all(owner, f"{set_id}/")
            store.picks.delete_all(owner, f"{set_id}/")


def _check(prompt_set: PromptSet) -> None:
    if not 0 < len(prompt_set.name) <= MAX_NAME_CHARACTERS:
        raise BadInput(f"Give the set a name of up to {MAX_NAME_CHARACTERS} characters.")
    if not prompt_set.prompts:
        raise BadInput("Type at least one prompt.")
    if len(prompt_set.prompts) > MAX_PROMPTS:
        raise BadInput(
            f"A set may have {MAX_PROMPTS} prompts, and this has {len(prompt_set.prompts):,}. "
            "If prompts have several lines, put a line of --- between them."
        )
    if max(map(len, (*prompt_set.prompts, prompt_set.system_prompt))) > MAX_PROMPT_CHARACTERS:
        raise BadInput(f"A prompt may have {MAX_PROMPT_CHARACTERS:,} characters.")
