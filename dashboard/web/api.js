// Calls REST by an operation's name. The server's OpenAPI document says where each is.

import { changeSession, session } from "./session.js";

/** @typedef {{ org?: string, project?: string, secret?: string, signal?: AbortSignal, accept?: string }} Setting */
/** @typedef {{ operationId: string, requestBody?: any }} Described */

/** @type {Map<string, Described & { method: string, path: string }>} */
const operations = new Map();

export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * @param {Setting} setting
 * @returns {Call}
 */
export function caller(setting) {
  return async (name, given) => (await send(name, given, setting)).json();
}

/**
 * @param {Operation} name
 * @param {object} given
 * @param {Setting} setting
 */
export async function send(name, given, { org, project, secret = session()?.secret, signal, accept }) {
  if (!operations.size) await learnOperations();
  const operation = operations.get(name);
  if (!operation) throw new Error(`this server has no operation ${name}; reload the page`);
  const fields = operation.requestBody?.content["application/json"].schema.properties ?? {};
  /** @type {Record<string, unknown>} */
  const rest = { ...given, project: "project" in fields ? project : undefined };
  const path = operation.path.slice(1).replace(/\{(\w+)\}/g, (_, part) => {
    const value = String({ ...given, org, project }[/** @type {"org"} */ (part)] ?? "");
    if (/^\.{0,2}$/.test(value)) throw new Error(`this address names no ${part}`);
    delete rest[part];
    return encodeURIComponent(value);
  });
  const headers = new Headers({ Accept: accept ?? "application/json" });
  if (secret) headers.set("Authorization", `Bearer ${secret}`);
  if (org && name === "get_me") headers.set("Vedette-Org", encodeURIComponent(org));
  const pairs = Object.entries(rest).flatMap(([name, value]) => [value ?? []].flat().map((it) => [name, String(it)]));
  if (operation.method !== "GET") headers.set("Content-Type", "application/json");
  try {
    return await (operation.method === "GET"
      ? answer(`${path}?${new URLSearchParams(pairs)}`, { headers, signal })
      : answer(path, { method: operation.method, headers, body: JSON.stringify(rest) }));
  } catch (error) {
    const hasEnded = error instanceof Refusal && error.status === 401 && secret && secret === session()?.secret;
    if (hasEnded) changeSession(null, "Your sign-in has ended. Sign in again to go on where you were.");
    throw error;
  }
}

async function learnOperations() {
  /** @type {{ paths: Record<string, Record<string, Described>> }} */
  const { paths } = await (await answer("api/v1/openapi.json", {})).json();
  for (const [path, methods] of Object.entries(paths)) {
    for (const [method, it] of Object.entries(methods))
      operations.set(it.operationId, { ...it, path, method: method.toUpperCase() });
  }
}

/**
 * @param {string} url
 * @param {RequestInit} request
 */
async function answer(url, request) {
  const response = await fetch(url, request).catch(() => {
    throw new Refusal(0, "the server does not answer; see that it is running, and try again");
  });
  if (response.ok) return response;
  const { message } = await response.json().catch(() => ({}));
  throw new Refusal(response.status, message ?? `the server answered ${response.status}; try again in a moment`);
}
