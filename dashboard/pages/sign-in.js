// The sign-in page, with one tab for a password and one for an API token.

import { h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { tabs } from "../lib/widgets.js";
import { ApiError, apiClient } from "../web/api.js";
import { field, form } from "../web/forms.js";
import { setSession } from "../web/session.js";

const INVALID_TOKEN = "this token is invalid, expired or revoked";

/** @param {string} [signOutReason] */
export function signInPage(signOutReason) {
  const notice = signOutReason && h("p", { class: "notice warn", role: "alert" }, signOutReason);
  const methods = tabs({ Password: passwordForm, Token: tokenForm });
  return h(
    "main",
    "sign-in-page",
    h("div", "brand", icon("logo"), "Vedette"),
    h("section", "card stack", h("h1", {}, "Sign in"), notice, methods),
  );
}

function passwordForm() {
  const userInput = h("input", { name: "user", required: true, autocomplete: "username", autocapitalize: "none" });
  const passwordInput = h("input", {
    name: "password",
    type: "password",
    required: true,
    autocomplete: "current-password",
  });
  const fields = [field("User", userInput), field("Password", passwordInput)];
  const signInForm = form(fields, h("button", "button primary", "Sign in"), async (values) => {
    const credentials = { user: values.get("user"), password: values.get("password") };
    const { access_token: secret } = await apiClient({})("sign_in", credentials);
    setSession({ secret, gavePassword: true });
  });
  const command = h("code", {}, "vedette user create NAME --admin");
  return [signInForm, h("p", "caption", "No user yet? On the server, run", command)];
}

function tokenForm() {
  const input = h("input", { name: "secret", type: "password", required: true, autocomplete: "off" });
  const fields = field("Token", input, "With a token, you cannot approve scope or create other tokens here.");
  const signInForm = form(fields, h("button", "button primary", "Sign in"), async (values) => {
    const secret = values.get("secret").trim();
    await verifyToken(secret);
    setSession({ secret, gavePassword: false });
  });
  const command = h("code", {}, "vedette token create --scope recon:read");
  return [signInForm, h("p", "caption", "No token yet? On the server, run", command)];
}

/** @param {string} secret */
async function verifyToken(secret) {
  // The browser would refuse to put some other characters in a header, with an error that explains nothing.
  const isPrintableAscii = /^[!-~]+$/.test(secret);
  if (!isPrintableAscii) throw new Error(INVALID_TOKEN);
  try {
    await apiClient({ secret })("get_me", {});
  } catch (error) {
    if (error instanceof ApiError && error.status === 401) throw new Error(INVALID_TOKEN, { cause: error });
    throw error;
  }
}
