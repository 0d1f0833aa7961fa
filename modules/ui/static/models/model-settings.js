// How one model is loaded, with what that would take of the memory.

import { showSheet } from "../dialog.js";
import { button, byId, make, showText } from "../dom.js";
import { get, post } from "../server.js";
import { speedLine } from "./outlook.js";
import { fitLine, hint } from "./rows.js";

const AUTOMATIC = [null, "Automatic"];
const ROUNDINGS = ["load_in_8bit", "load_in_4bit"];

// `none` is what an empty number stands for.
const fields = ({ drafts, has4BitOnCpu }) => [
  { key: "loader", label: "Loader", for: "gguf", choices: [AUTOMATIC, ["inglenook", "Inglenook's engine"], ["llama.cpp", "llama.cpp"]] },
  { key: "draft_model", label: "Draft model", for: "folder gguf", choices: [[null, "None"], ...drafts.map((name) => [name, name])] },
  { key: "context_length", label: "Context length", for: "folder gguf remote", min: 16, none: null },
  { key: "threads", label: "CPU threads", for: "folder gguf", min: 1, none: null },
  { key: "device", label: "Device", for: "folder", choices: [AUTOMATIC, ["cuda", "CUDA"], ["mps", "MPS"], ["cpu", "CPU"]] },
  { key: "dtype", label: "Precision (dtype)", for: "folder", choices: [AUTOMATIC, ["bfloat16", "bf16"], ["float16", "fp16"], ["float32", "fp32"]] },
  { key: "rounding", label: "Quantisation", for: "folder", choices: [[null, "As stored"], [ROUNDINGS[0], "8-bit"], [ROUNDINGS[1], has4BitOnCpu ? "4-bit, on CUDA or CPU" : "4-bit, on CUDA"]] },
  { key: "gpu_layers", label: "GPU layers", for: "gguf", min: 0, none: -1 },
  { key: "cache_type", label: "KV cache type", for: "gguf", choices: [["fp16", "fp16"], ["q8_0", "q8_0: half the size"], ["q4_0", "q4_0: a quarter"]] },
];

const withRounding = (options) => {
  const rounding = ROUNDINGS.find((key) => options[key]);
  return rounding ? { ...options, rounding } : { ...options };
};

function control({ choices, min, none }, value, set) {
  if (!choices) {
    const oninput = ({ target }) => set(target.value === "" ? none : +target.value);
    return make("input", { type: "number", min, placeholder: "Automatic", value: value === none ? "" : value, oninput });
  }
  const options = choices.map(([each, label]) => make("option", { selected: each === (value ?? null) }, label));
  return make("select", { onchange: ({ target }) => set(choices[target.selectedIndex][0]) }, options);
}

const tick = (label, checked, disabled, set) =>
  make("label", { className: "tick" }, make("input", { type: "checkbox", checked, disabled, onchange: ({ target }) => set(target.checked) }), label);

export async function editSettings(name, onSaved) {
  const { kind, saved, flags: given, adapters, adapterFolder, drafts: candidates, has4BitOnCpu } = await get("models/settings", { name });
  const [values, flags] = [withRounding(saved), withRounding(given)];
  const [estimate, problem] = [make("div", { className: "outcome", role: "status" }), make("p", { className: "problem", role: "alert", hidden: true })];
  const drafts = [...new Set([...candidates, flags.draft_model ?? values.draft_model].filter(Boolean))];
  let requests = 0;

  const body = () => {
    const { rounding, ...rest } = values;
    return { name, base: saved, settings: { ...rest, ...Object.fromEntries(ROUNDINGS.map((key) => [key, key === rounding])) } };
  };
  const showEstimate = async () => {
    const number = ++requests;
    if (kind === "remote" || !form.checkValidity()) return;
    const { fit, speed, loader, notes, refusal } = await post("models/estimate", body()).catch(({ message }) => ({ refusal: message }));
    if (number !== requests) return;
    if (fit) estimate.replaceChildren(hint([loader.explanation, ...notes].join(" ")), fitLine(fit, true), speedLine(speed) ?? "");
    else estimate.replaceChildren(make("span", { className: "fault" }, refusal));
  };
  const setter = (key) => (value) => {
    values[key] = value;
    showText(problem, "");
    showEstimate();
  };
  const field = (each) => {
    const [key, disabled] = [each.key, each.key in flags];
    const input = Object.assign(control(each, disabled ? flags[key] : values[key], setter(key)), { disabled });
    return make("label", { className: "field" }, make("span", {}, each.label), input, disabled && hint("Set by a command-line flag."));
  };
  const adapter = (each) =>
    tick(each, (flags.loras ?? values.loras).includes(each), "loras" in flags, (isOn) =>
      setter("loras")([...values.loras.filter((other) => other !== each), ...(isOn ? [each] : [])]),
    );

  const loras = [...new Set([...adapters, ...(flags.loras ?? values.loras)])];
  const form = make(
    "form",
    {},
    make("div", { className: "pairs" }, fields({ drafts, has4BitOnCpu }).filter((each) => each.for.includes(kind)).map(field)),
    tick("Accept images, if it is a vision model", values.vision, false, setter("vision")),
    kind !== "remote" &&
      make(
        "fieldset",
        { className: "field" },
        make("legend", {}, "LoRA adapters"),
        loras.length > 0 ? loras.map(adapter) : hint(`Download one like a model, or put it in ${adapterFolder}.`),
      ),
    estimate,
    problem,
    make("div", { className: "buttons" }, button("button", "Cancel", () => byId("sheet").close()), make("button", { className: "button primary" }, "Save")),
  );
  form.onsubmit = async (event) => {
    event.preventDefault();
    try {
      await post("models/settings", body());
      byId("sheet").close();
      onSaved();
    } catch (error) {
      showText(problem, error.message);
      // It would say the same.
      if (estimate.querySelector(".fault")) estimate.replaceChildren();
      problem.scrollIntoView({ block: "nearest" });
    }
  };
  showSheet(name, form);
  await showEstimate();
}
