// Requests to the console's server. docs/console-api.md describes them.

import { redraw } from "./redraw.js";
import { recall, remember } from "./storage.js";

/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */

const PATIENCE_MILLIS = 60_000;

let wasRefused = false;

export class ApiError extends Error {
  /**
   * @param {number} status 0 if no answer came.
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  /** @param {unknown} error */
  static from(error) {
    if (error instanceof ApiError) return error;
    return new ApiError(0, error instanceof Error ? error.message : String(error));
  }
}

/**
 * Leaves out what is empty.
 * @param {Query} query
 */
export function queryString(query) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  const pairs = given.map(([name, value]) => `${name}=${encodeURIComponent(String(value))}`);
  return pairs.length ? `?${pairs.join("&")}` : "";
}

/**
 * @template {keyof Api.Reads} Path
 * @param {Path} path
 * @param {Query} query
 * @param {AbortSignal} signal
 * @returns {Promise<Api.Answer<Api.Reads[Path]>>}
 */
export function get(path, query, signal) {
  const limited = AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MILLIS)]);
  return request(path + queryString(query), { signal: limited });
}

/**
 * @template {keyof Api.Writes} Path
 * @param {Path} path
 * @param {object} parameters
 * @returns {Promise<Api.Answer<Api.Writes[Path]>>}
 */
export function post(path, parameters) {
  return request(path, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(parameters),
    signal: AbortSignal.timeout(PATIENCE_MILLIS),
  });
}

/** Whether the server has asked for a sign-in since the last one. */
export function mustSignIn() {
  return wasRefused;
}

/**
 * @param {string} accessKey
 * @param {string} secretKey
 */
export async function signIn(accessKey, secretKey) {
  const { value } = await post("signIn", { accessKey, secretKey });
  remember("token", value.token);
  wasRefused = false;
}

/** The browser forgets the token even if the server cannot be told. */
export async function signOut() {
  await post("signOut", {}).catch(() => {});
  remember("token", null);
}

/**
 * @param {string} path
 * @param {RequestInit} init
 */
async function request(path, init) {
  const token = recall("token");
  const headers = new Headers(init.headers);
  if (token) headers.set("Authorization", `Bearer ${token}`);
  const response = await fetch(`api/${path}`, { ...init, headers, cache: "no-store" });
  if (response.ok) return response.json();
  // A refusal of an earlier token says nothing about the present one.
  if (response.status === 401 && token === recall("token")) {
    wasRefused = true;
    redraw();
  }
  // A proxy's error page is not JSON.
  const reply = await response.json().catch(() => null);
  throw new ApiError(response.status, reply?.error ?? `HTTP ${response.status}`);
}
