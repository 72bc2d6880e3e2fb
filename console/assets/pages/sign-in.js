import { t } from "../i18n/index.js";
import { ApiError, signIn } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { forgetAll } from "../lib/feeds.js";
import { redraw } from "../lib/redraw.js";
import { field, form, input, submitButton } from "../ui/forms.js";
import { muted, paragraph } from "../ui/parts.js";
import { brand, preferences } from "../ui/shell.js";
import { failure } from "../ui/states.js";

/** @type {ApiError | undefined} */
let refusal;
let isBusy = false;

export function signInPage() {
  const account = { required: true, autocomplete: "username", autofocus: true };
  const secret = { required: true, autocomplete: "current-password", type: "password" };
  return h(
    "main",
    { class: "sign-in", "data-key": "sign-in" },
    brand(),
    form(
      { class: "card fields" },
      submit,
      h("h1", {}, t("signIn")),
      paragraph(muted(t("signIn.about"))),
      field(t("accessKey"), input("accessKey", account)),
      field(t("secretKey"), input("secretKey", secret)),
      refusal && failure(refusal),
      submitButton(t(isBusy ? "working" : "signIn"), isBusy),
    ),
    preferences(),
  );
}

/** @param {import("../ui/forms.js").Values} values */
async function submit(values) {
  isBusy = true;
  refusal = undefined;
  redraw();
  try {
    await signIn(values("accessKey").trim(), values("secretKey"));
  } catch (error) {
    refusal = ApiError.from(error);
  }
  isBusy = false;
  if (refusal) redraw();
  else forgetAll();
}
