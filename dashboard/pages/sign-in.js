// Signs in with a password, or with a token.

import { h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { tabbed } from "../lib/widgets.js";
import { Refusal, caller } from "../web/api.js";
import { field, form } from "../web/forms.js";
import { changeSession } from "../web/session.js";

/** @param {string} [reason] Why the last sign-in has ended. */
export function signInPage(reason) {
  const ways = tabbed({ Password: withPassword, Token: withToken });
  return h(
    "main",
    "door",
    h("div", "brand", icon("logo"), "Vedette"),
    h(
      "section",
      "card pile",
      h("h1", {}, "Sign in"),
      reason && h("p", { class: "notice warn", role: "alert" }, reason),
      ways,
    ),
  );
}

function withPassword() {
  const fields = [
    field("User", h("input", { name: "user", required: true, autocomplete: "username", autocapitalize: "none" })),
    field(
      "Password",
      h("input", { name: "password", type: "password", required: true, autocomplete: "current-password" }),
    ),
  ];
  const signIn = form(fields, h("button", "button primary", "Sign in"), async ({ text }) => {
    const { access_token: secret } = await caller({})("sign_in", { user: text("user"), password: text("password") });
    changeSession({ secret, gavePassword: true });
  });
  return [signIn, h("p", "sub", "No user yet? On the server, run", h("code", {}, "vedette user create NAME --admin"))];
}

function withToken() {
  const input = h("input", { name: "secret", type: "password", required: true, autocomplete: "off" });
  const hint = "A token cannot approve scope or make other tokens.";
  const signIn = form(field("Token", input, hint), h("button", "button primary", "Sign in"), async ({ text }) => {
    const secret = text("secret").trim();
    const wrong = new Error("this token is wrong, or has expired or been revoked");
    if (!/^[!-~]+$/.test(secret)) throw wrong;
    await caller({ secret })("get_me", {}).catch((error) => {
      throw error instanceof Refusal && error.status === 401 ? wrong : error;
    });
    changeSession({ secret, gavePassword: false });
  });
  return [
    signIn,
    h("p", "sub", "No token yet? On the server, run", h("code", {}, "vedette token create --scope recon:read")),
  ];
}
