// Runs inside a Lab tab's frame. It follows the page's theme, and lends the page's services.

const host = parent.document.body;

function followTheme() {
  const isDark = host.classList.contains("dark");
  if (document.body.classList.contains("dark") !== isDark) document.body.classList.toggle("dark", isDark);
}

// Gradio sets the class too, from the system's theme.
for (const body of [host, document.body]) new MutationObserver(followTheme).observe(body, { attributeFilter: ["class"] });
followTheme();

window.lab = parent.labHost;
