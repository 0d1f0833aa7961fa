// Who is signed in.

import { byId, showText } from "../dom.js";
import { post } from "../server.js";
import { toSignInPage } from "../session.js";
import { toast, toastError } from "../toast.js";

export function startAccount({ name, is_admin: isAdmin, is_flagged: isFlagged }) {
  byId("account").hidden = !name;
  byId("no-account").hidden = Boolean(name) || isAdmin;
  byId("account-name").textContent = `Signed in as ${name}${isAdmin ? ", an admin" : ""}.${isFlagged ? " Your password is set where Inglenook is started." : ""}`;
  byId("new-password").hidden = isFlagged;
  showText(byId("visitor-name"), name);
  // Drafts stay in the browser, under this account.
  byId("sign-out").onclick = () => post("account/sign-out").then(toSignInPage, toastError);
  const [form, problem] = [byId("new-password"), byId("password-problem")];
  form.onsubmit = async (event) => {
    event.preventDefault();
    showText(problem, "");
    const { again, ...passwords } = Object.fromEntries(new FormData(form));
    try {
      if (again !== passwords.new) throw new Error("The two new passwords differ.");
      await post("account/password", passwords);
      form.reset();
      toast("Your password is changed, and your other browsers are signed out.");
    } catch (error) {
      showText(problem, error.message);
    }
  };
}
