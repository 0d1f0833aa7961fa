// The list that sets the order of samplers.

import { button, byId, make } from "../dom.js";
import { repeating } from "../once.js";

/** `order` is the samplers' names, one on each line. So is what `onChange` gets. */
export function drawOrder(order, labels, onChange) {
  const names = order.split("\n");
  const mover = (index, step, direction) => {
    const move = () => {
      const others = names.toSpliced(index, 1);
      onChange(others.toSpliced(index + step, 0, names[index]).join("\n"));
      const row = byId("order-list").children[index + step];
      (row.querySelector(`.${direction}:enabled`) ?? row.querySelector(":enabled")).focus();
    };
    const properties = { ariaLabel: `Move ${labels[names[index]]} ${direction}`, disabled: !names[index + step] };
    return repeating(Object.assign(button(`icon ${direction}`, "", move), properties));
  };
  const row = (name, index) => make("li", {}, make("span", {}, labels[name]), mover(index, -1, "up"), mover(index, 1, "down"));
  byId("order-list").replaceChildren(...names.map(row));
}
