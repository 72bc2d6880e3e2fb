// A message's body: as text or as a hex dump, and never as anything that a browser would act on.

import { t } from "../i18n/index.js";
import { h } from "../lib/dom.js";
import { bytes } from "../lib/format.js";
import { button, card, empty, muted, notice, quoted } from "./parts.js";

const SHOWN_CHARACTERS = 32_768;
const SHOWN_BYTES = 1024;
const BYTES_PER_LINE = 16;

/** @type {WeakMap<Api.Message, Uint8Array<ArrayBuffer>>} A body may have megabytes. */
const decoded = new WeakMap();

/** @param {Api.Message} message */
export function bodyCard(message) {
  const { body, bodyBase64, bodyError } = message;
  if (bodyError) return card(t("body"), notice("warn", t("body.unreadable"), quoted(bodyError)));
  const content = contentOf(message);
  if (content.length === 0) return card(t("body"), empty(t("body.empty")));
  const isBinary = bodyBase64 != null;
  const text = body ?? "";
  const shown = isBinary
    ? hexDump(content.subarray(0, SHOWN_BYTES))
    : text.slice(0, SHOWN_CHARACTERS);
  const isCut = isBinary ? content.length > SHOWN_BYTES : text.length > SHOWN_CHARACTERS;
  return card(
    t("body"),
    [
      h("pre", { class: isBinary ? "body binary" : "body", tabindex: 0 }, shown),
      isCut && h("p", { class: "footnote" }, t("body.cut")),
    ],
    [
      muted(t(isBinary ? "body.binary" : "body.text", { size: bytes(content.length) })),
      button(t("download"), () => save(content, `${message.offsetMsgId}.bin`), "small"),
    ],
  );
}

/** @param {Api.Message} message */
function contentOf(message) {
  let content = decoded.get(message);
  if (!content) {
    content =
      message.bodyBase64 == null
        ? new TextEncoder().encode(message.body ?? "")
        : Uint8Array.from(atob(message.bodyBase64), (it) => it.charCodeAt(0));
    decoded.set(message, content);
  }
  return content;
}

/** @param {Uint8Array} content */
function hexDump(content) {
  const lines = [];
  for (let start = 0; start < content.length; start += BYTES_PER_LINE) {
    const line = [...content.subarray(start, start + BYTES_PER_LINE)];
    const digits = line.map((it) => it.toString(16).padStart(2, "0")).join(" ");
    const letters = String.fromCharCode(...line).replace(/[^ -~]/g, ".");
    const offset = start.toString(16).padStart(8, "0");
    lines.push(`${offset}  ${digits.padEnd(BYTES_PER_LINE * 3)} ${letters}`);
  }
  return lines.join("\n");
}

/**
 * @param {Uint8Array<ArrayBuffer>} content
 * @param {string} name
 */
function save(content, name) {
  const url = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  h("a", { href: url, download: name }).click();
  URL.revokeObjectURL(url);
}
