// Reads and writes a nested value by a path, such as "extensions.depth_prompt.depth".

const isObject = (value) => value?.constructor === Object;

export const readPath = (object, path) =>
  path.split(".").reduce((holder, key) => (isObject(holder) ? holder[key] : undefined), object);

/** Makes the objects on the way, and leaves their other keys alone. */
export function writePath(object, path, value) {
  const keys = path.split(".");
  const last = keys.pop();
  let holder = object;
  for (const key of keys) {
    if (!isObject(holder[key])) holder[key] = {};
    holder = holder[key];
  }
  holder[last] = value;
}
