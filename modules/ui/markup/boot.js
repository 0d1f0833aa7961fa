// Gradio runs this once the chat's markup is in the page, and lends it `trigger`.
import(new URL("page/static/main.js", document.baseURI)).then(({ start }) =>
  start(() => trigger("select")),
);
