// The questions around saving, renaming and deleting a preset.

import { ask } from "../dialog.js";
import { post, remove } from "../server.js";

const REPLACE = "Replace it";

/** `content` has `sampling` and `output`. */
export function askToSave(name, content, onSaved, explanation) {
  ask({
    title: "Save these settings as a preset",
    explanation,
    action: "Save",
    name,
    onConfirm: async (name, action) => {
      const preset = await post("preset", { name, ...content, replace: action === REPLACE }).catch((error) => {
        throw Object.assign(error, error.code === "already_exists" && { action: REPLACE });
      });
      await onSaved(preset);
    },
  });
}

export function askToRename(name, onRenamed) {
  ask({
    title: "Rename this preset",
    action: "Rename",
    name,
    onConfirm: (newName) => post("preset/rename", { name, new_name: newName }).then(onRenamed),
  });
}

export function askToDelete(name, onDeleted) {
  ask({
    title: "Delete this preset?",
    explanation: `“${name}” will be gone for good. Chats that use it keep their settings.`,
    action: "Delete",
    onConfirm: () => remove("preset", { name }).then(onDeleted),
  });
}
