// Who is signed in.

import { byId, showText } from "../dom.js";
import { post } from "../server.js";
import { toast, toastError } from "../toast.js";

export function startAccount({ name, is_admin: isAdmin }) {
  byId("account").hidden = !name;
  byId("no-account").hidden = Boolean(name) || isAdmin;
  byId("account-name").textContent = `Signed in as ${name}${isAdmin ? ", an admin" : ""}.`;
  // Drafts stay in the browser, under this account.
  byId("sign-out").onclick = () => post("account/sign-out").then(() => location.replace(location.pathname), toastError);
  const [form, problem] = [byId("new-password"), byId("password-problem")];
  form.onsubmit = async (event) => {
    event.preventDefault();
    showText(problem, "");
    try {
      await post("account/password", Object.fromEntries(new FormData(form)));
      form.reset();
      toast("Your password is changed, and your other browsers are signed out.");
    } catch (error) {
      showText(problem, error.message);
    }
  };
}
